#pragma once

#include <memory>
#include <vector>

#include "plan/step.h"

namespace boxwright::plan {

/// Gives each scratch buffer an offset, such that two overlap only if no step lies in the lifetime
/// of both, and sets the arena's size.
void lay_out_arena(Program& program);

/// The memory of one run in flight. It can serve any plan, and grows to the largest.
class Workspace {
 public:
  /// The addresses of a program's buffers, valid until the next call.
  Memory bind(const Program& program, std::span<const TensorView> inputs,
              std::span<Tensor> outputs);

 private:
  std::shared_ptr<void> arena_;
  size_t arena_bytes_ = 0;
  std::vector<std::byte*> addresses_;
};

}  // namespace boxwright::plan
