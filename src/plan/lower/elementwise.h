#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/cpu/elementwise.h"
#include "plan/builder.h"

namespace boxwright::plan {

/// Elementwise nodes that follow a convolution and run inside its step.
struct FusedEpilogue {
  static constexpr size_t kMaxStages = 4;

  struct Stage {
    cpu::Elementwise op;
    /// For a binary function, broadcast to the result's shape.
    std::optional<View> operand;
  };
  std::vector<Stage> stages;
  /// What the last stage computes.
  const Value* result = nullptr;
  /// To append to the kernel's name: " +Add +Relu".
  std::string suffix;
};

/// Takes in the nodes after `value` for as long as nothing else needs what lies between them, and
/// their other operands are ready. The caller must then place the result.
FusedEpilogue fuse_epilogue(const Value* value, Builder& builder);

}  // namespace boxwright::plan
