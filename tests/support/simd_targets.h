#pragma once

#include <gtest/gtest.h>
#include <hwy/highway.h>

#include <string>

namespace boxwright::test {

/// A fixture that pins run-time dispatch to one SIMD target.
class OnEveryTarget : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace boxwright::test

/// Runs a suite derived from OnEveryTarget on each target that is compiled in and that the CPU has.
#define INSTANTIATE_ON_EVERY_TARGET(Suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(Simd, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const testing::TestParamInfo<int64_t>& target) {                  \
                             return std::string(hwy::TargetName(target.param));                 \
                           })
