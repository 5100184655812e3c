#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace boxwright {

/// A graph, with what its file says about it.
struct Model {
  Graph graph;
  /// The version of each operator domain; "" is standard ONNX.
  std::map<std::string, int> opsets;
  std::map<std::string, std::string> metadata;
};

}  // namespace boxwright
