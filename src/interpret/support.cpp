#include <algorithm>
#include <map>

#include "interpret/control_flow.h"
#include "interpret/interpret.h"
#include "interpret/quantized.h"
#include "ops/registry.h"

namespace boxwright {
namespace {

/// Appends the node if it has no definition, and likewise every node of its subgraphs.
void collect_unsupported(const Node& node, std::vector<const Node*>& found) {
  if (!is_control_flow(node) && ops::find_operator(node) == nullptr) found.push_back(&node);
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) {
      for (const Node& inner : (*subgraph)->nodes()) collect_unsupported(inner, found);
    }
  }
}

}  // namespace

std::vector<std::string> supported_operators() {
  std::vector<std::string> names = standard_quantized_operators();
  names.insert(names.end(), {"If", "Loop"});
  for (const auto& [name, definition] : ops::registry()) names.emplace_back(name);
  std::sort(names.begin(), names.end());
  return names;
}

bool is_supported(const Node& node) {
  std::vector<const Node*> found;
  collect_unsupported(node, found);
  return found.empty();
}

void check_supported(const Graph& graph) {
  std::vector<const Node*> found;
  for (const Node& node : graph.nodes()) collect_unsupported(node, found);
  if (found.empty()) return;

  std::map<std::string, std::vector<const Node*>> by_operator;
  for (const Node* node : found) {
    by_operator[node->domain + (node->domain.empty() ? "" : ".") + node->op_type].push_back(node);
  }
  std::string listed;
  for (const auto& [name, nodes] : by_operator) {
    const std::string count =
        nodes.size() == 1 ? "node" : fmt::format("{} nodes, first", nodes.size());
    listed +=
        fmt::format("{}{} ({} \"{}\")", listed.empty() ? "" : ", ", name, count, nodes[0]->label());
  }
  fail(ErrorKind::unsupported,
       "unsupported operator{}: {}; export the model without {}, or ask only for outputs that come "
       "earlier",
       by_operator.size() == 1 ? "" : "s", listed, by_operator.size() == 1 ? "it" : "them");
}

}  // namespace boxwright
