#pragma once

#include "graph/graph.h"

namespace boxwright::optimizer {

/// Spells every node of an inferred graph, subgraphs included, as standard opset `target` does.
/// Throws, naming the node, for one that cannot be. Unknown foreign operators are left alone.
void convert_to_opset(Graph& graph, int target);

}  // namespace boxwright::optimizer
