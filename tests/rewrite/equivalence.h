#pragma once

#include <gtest/gtest.h>

#include "interpret/interpret.h"
#include "support/graph_builder.h"

namespace boxwright::test {

/// Evaluates both graphs on the same seeded inputs. Those of `before` must be static float32.
inline void expect_equivalent(const Graph& before, const Graph& after) {
  const std::vector<Tensor> inputs = random_inputs(before);
  const std::vector<Tensor> want = evaluate(before, inputs);
  const std::vector<Tensor> got = evaluate(after, inputs);
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_EQ(after.outputs()[i].name, before.outputs()[i].name);
    // Folding moves a rounding, and a sum of some tens of products shows it.
    EXPECT_TRUE(is_close(got[i], want[i], 1e-4)) << "output " << i;
  }
}

}  // namespace boxwright::test
