#pragma once

#include "boxwright/optimize.h"
#include "graph/model.h"
#include "optimize/verify.h"

namespace boxwright::optimizer {

/// Adds up the nodes of each operator, subgraphs included.
void count_operators(const Graph& graph, std::map<std::string, int>& counts);

/// The graph that a reader of the file will get, but under the names that it has now: the file has
/// its own, which verification could take for those of other values.
Graph read_back(const Model& model);

/// All that optimize() does between loading a model and saving it.
OptimizeReport optimize_model(Model& model, const OptimizeOptions& options,
                              const Simplifier& simplifier = simplify);

}  // namespace boxwright::optimizer
