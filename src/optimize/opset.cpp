#include "optimize/opset.h"

#include "core/tensor.h"
#include "interpret/interpret.h"
#include "optimize/speller.h"

namespace boxwright::optimizer {
namespace {

/// Returns what replaces the node's first result, or null if the node stays.
Value* respell(Graph& graph, Node& node, int target) {
  const Speller speller(graph, node, target);
  if (Value* result = spell_out(speller)) return result;
  if (!node.domain.empty()) return nullptr;
  Value* result = change_version(speller);
  if (result == nullptr) node.opset = target;
  return result;
}

Subgraph convert_subgraph(const Graph& subgraph, const Node& owner, int target) {
  Graph graph = subgraph.clone();
  for (size_t i = 1; i <= owner.capture_count; ++i) {
    const Value* captured = owner.input(owner.inputs().size() - i);
    Value* stand_in = graph.inputs()[graph.inputs().size() - i].value;
    stand_in->type = captured->type;
  }
  try {
    infer_types(graph);
  } catch (const Error& error) {
    // A branch need not be valid for inputs that never reach it.
    if (error.kind() != ErrorKind::invalid_input) throw;
  }
  convert_to_opset(graph, target);
  return std::make_shared<const Graph>(std::move(graph));
}

void convert_node(Graph& graph, Node& node, int target) {
  for (const auto& [name, attribute] : Attributes(node.attributes)) {
    if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) {
      node.attributes.set(name, convert_subgraph(**subgraph, node, target));
    }
  }
  Value* result = respell(graph, node, target);
  if (result == nullptr) return;
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (!node.output(i)->is_unused())
      Speller(graph, node, target).refuse("its other outputs are used");
  }
  result->name = node.output()->name;
  result->type = node.output()->type;
  result->producer()->name = node.name;
  graph.replace_uses(node.output(), result);
}

}  // namespace

Value* Speller::add(const std::string& op_type, const std::vector<Value*>& inputs,
                    Attributes attributes) const {
  Operation operation{op_type, kWorkingOpset, std::move(attributes), node_.label() + "/" + op_type};
  Node& added = *graph_.add_node(std::move(operation), inputs, 1, &node_);
  infer_types(added);
  Value* result = respell(graph_, added, target_);
  return result != nullptr ? result : added.output();
}

Value* Speller::ints(const Ints& values) const { return constant(make_vector(values)); }

Value* Speller::scalar(double value) const {
  const DataType type = input(0)->type.element;
  if (type == DataType::undefined) refuse("its element type is unknown");
  return constant(convert(make_scalar(value), type));
}

Value* Speller::input(size_t index) const {
  if (node_.input(index) == nullptr) fail("input {} is missing", index);
  return node_.input(index);
}

const Shape& Speller::shape() const {
  const std::optional<Shape>& shape = input(0)->type.shape;
  if (!shape) refuse("the rank of its input is unknown");
  return *shape;
}

const Tensor& Speller::constant_input(size_t index, std::string_view what) const {
  const Tensor* tensor = input(index)->constant();
  if (tensor == nullptr) refuse(fmt::format("\"{}\" is not a constant", what));
  return *tensor;
}

Value* Speller::shape_value() const {
  const std::optional<Shape>& shape = input(0)->type.shape;
  return shape && is_static(*shape) ? ints(*shape) : add("Shape", {input(0)});
}

void Speller::refuse(std::string_view reason) const {
  fail(ErrorKind::unsupported, "it cannot be written in opset {}, because {}; choose another opset",
       target_, reason);
}

void convert_to_opset(Graph& graph, int target) {
  for (Node& node : graph.nodes()) {
    with_context([&] { return node.describe(); }, [&] { convert_node(graph, node, target); });
  }
  graph.remove_unused();
}

}  // namespace boxwright::optimizer
