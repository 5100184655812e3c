#pragma once

#include <functional>
#include <span>
#include <vector>

#include "boxwright/session.h"

namespace boxwright {

/// Tensors in, tensors out, whichever runtime computes them.
struct Network {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Takes and returns tensors in those orders. Many threads may call it at once.
  std::function<std::vector<Tensor>(std::span<const TensorView>)> run;
};

inline Network network_of(const InferenceSession& session) {
  return {session.inputs(), session.outputs(),
          [session](std::span<const TensorView> inputs) { return session.run(inputs); }};
}

}  // namespace boxwright
