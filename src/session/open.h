#pragma once

#include <span>
#include <string>

#include "boxwright/session.h"
#include "graph/model.h"

namespace boxwright {

/// A session for a model that is already loaded, and perhaps edited. Errors start with `name`.
InferenceSession open_session(Model model, const std::string& name, const SessionOptions& options);

/// Makes the tensors of these names the graph's outputs, and drops whatever they do not need.
void cut_at_outputs(Graph& graph, std::span<const std::string> names);

/// Feeds the tensor of this name from outside, and drops whatever then is not needed. Its type is
/// `type`, whatever the model says.
void cut_at_input(Graph& graph, const std::string& name, TensorType type);

}  // namespace boxwright
