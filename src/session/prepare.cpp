#include "session/prepare.h"

#include "core/error.h"
#include "interpret/interpret.h"
#include "rewrite/rewrite.h"
#include "session/widen.h"

namespace boxwright {
namespace {

/// An input with a default is a weight that could be overridden. Only a constant can be packed.
void freeze_defaults(Graph& graph) {
  for (size_t i = graph.inputs().size(); i-- > 0;) {
    if (const auto& value = graph.inputs()[i].default_value) graph.freeze_input(i, *value);
  }
}

void cut_at(Graph& graph, std::span<const std::string> names) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    Value* value = graph.find_value(name);
    if (value == nullptr) fail("the model has no tensor named \"{}\"", name);
    ports.push_back({name, value});
  }
  graph.set_outputs(std::move(ports));
  graph.remove_unused();
  graph.remove_unused_inputs();
}

}  // namespace

void prepare_for_inference(Graph& graph, std::span<const std::string> outputs) {
  freeze_defaults(graph);
  if (!outputs.empty()) cut_at(graph, outputs);
  graph.remove_unused();
  check_supported(graph);
  widen_float16(graph);
  simplify(graph, {.for_runtime = true});
}

}  // namespace boxwright
