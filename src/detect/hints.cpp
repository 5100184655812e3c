#include "detect/hints.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "formats/caffe/notes.h"
#include "formats/hints.h"
#include "formats/part.h"
#include "formats/tensorflow/recognize.h"
#include "interpret/interpret.h"
#include "recipe/find.h"

namespace boxwright {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr std::string_view kStateIt = "set input.mean and input.divisor in a recipe";

bool takes_bytes(const Graph& graph) {
  return !graph.inputs().empty() && graph.inputs()[0].value->type.element == DataType::uint8;
}

bool normalizes(const InputSpec& input) {
  return input.mean != InputSpec{}.mean || input.divisor != InputSpec{}.divisor;
}

/// The same step in the other direction.
Value* add_inverse(Graph& graph, const Node& step, Value* x, Node* before) {
  const char* op_type = step.is("QuantizeLinear") ? "DequantizeLinear" : "QuantizeLinear";
  std::vector<Value*> inputs = step.inputs();
  inputs[0] = x;
  const Attributes axis{{"axis", step.attributes.get<int64_t>("axis", 1)}};
  return graph.add_node({op_type, step.opset, axis, step.name}, inputs, 1, before)->output();
}

void quantize_input_inside(Graph& graph) {
  if (graph.inputs().size() != 1) return;
  const Port port = graph.inputs()[0];
  const Node* step = port.value->sole_reader();
  if (step == nullptr || !step->is("DequantizeLinear") || step->constant_input(1) == nullptr ||
      step->constant_input(2) == nullptr) {
    return;
  }
  Value* real = graph.add_input({port.name}, {DataType::float32, port.value->type.shape});
  graph.replace_uses(port.value, add_inverse(graph, *step, real, &graph.nodes().front()));
  graph.remove_unused_inputs();
}

void dequantize_outputs(Graph& graph) {
  std::vector<Port> ports = graph.outputs();
  for (Port& port : ports) {
    const Node* step = port.value->producer();
    if (step == nullptr || !step->is("QuantizeLinear") || step->input(0) == nullptr) continue;
    port = {port.name, add_inverse(graph, *step, port.value, nullptr)};
  }
  graph.set_outputs(std::move(ports));
}

void take_head_from(const DetectorHints::PostProcess& layer, Graph& graph, Recipe& recipe) {
  with_context("its TFLite_Detection_PostProcess is no longer whole, so the recipe needs a [head]",
               [&] { cut_at_outputs(graph, std::array{layer.boxes, layer.scores}); });
  recipe.head.boxes = {.field = {{layer.boxes}}, .units = BoxUnits::input, .y_first = true};
  recipe.head.scores = ScoreSpec{.field = {{layer.scores}}, .multi_label = layer.per_class};

  const LayerOverrides overrides = *std::exchange(recipe.overrides, std::nullopt);
  recipe.selection.threshold = overrides.conf.value_or(std::max(layer.conf, 0.0F));
  if (overrides.max_candidates) recipe.selection.max_candidates = *overrides.max_candidates;
  recipe.nms = {.iou = overrides.iou.value_or(layer.iou),
                .per_class = layer.per_class,
                .max_det = overrides.max_det.value_or(static_cast<int>(layer.max_det))};
}

/// kUnknownDim unless the scores are whole rows of one output.
int64_t count_classes(Graph& graph, const HeadSpec& head) {
  if (!head.scores || head.class_ids || head.scores->field.layout != FieldLayout::rows) {
    return kUnknownDim;
  }
  const Field& field = head.scores->field;
  infer_types(graph);
  for (int i = 0; i < std::ssize(graph.outputs()); ++i) {
    const Port& port = graph.outputs()[i];
    const std::optional<Shape>& shape = port.value->type.shape;
    const OutputRef& first = field.outputs.front();
    if ((first != OutputRef(i) && first != OutputRef(port.name)) || !shape || shape->empty())
      continue;
    if (shape->back() == kUnknownDim) break;
    return field.columns.end.value_or(shape->back()) - field.columns.first;
  }
  return kUnknownDim;
}

/// A label file may name the background too, or more classes than the model has.
void adopt_labels(std::vector<std::string> labels, Graph& graph, Recipe& recipe) {
  int64_t count = count_classes(graph, recipe.head);
  if (count != kUnknownDim && recipe.head.scores->background) {
    const int64_t column = *recipe.head.scores->background;
    if (std::ssize(labels) == count && column < count) {
      labels.erase(column == kLastColumn ? labels.end() - 1 : labels.begin() + column);
    }
    --count;
  }
  if (count > std::ssize(labels)) return;
  if (count > 0) labels.resize(count);
  recipe.labels = std::move(labels);
}

/// By a TFLite file's metadata, or a prototxt's transform_param.
std::optional<DetectorHints::Normalization> stated_normalization(const Metadata& metadata) {
  if (auto stated = DetectorHints::from_metadata(metadata).normalization) return stated;
  const caffe::Notes notes = caffe::read_notes(metadata);
  if (notes.has_mean_file)
    fail("its transform_param has a mean_file, which is not read; {}", kStateIt);
  if (notes.mean.empty() && !notes.scale) return std::nullopt;
  if (notes.mean.size() > 1 && notes.mean.size() != 3) {
    fail("its transform_param has {} mean values, not 1 or 3; {}", notes.mean.size(), kStateIt);
  }
  DetectorHints::Normalization stated{};
  for (size_t i = 0; i < 3 && !notes.mean.empty(); ++i)
    stated.mean[i] = notes.mean[i % notes.mean.size()];
  stated.divisor.fill(1 / notes.scale.value_or(1));
  return stated;
}

/// For a model that has a head of its own, and says what to make of pixels.
std::optional<Recipe> implied_recipe(const Metadata& metadata) {
  const bool is_caffe = caffe::read_notes(metadata).detection_output.has_value();
  const bool has_head = is_caffe || DetectorHints::from_metadata(metadata).post_process;
  if (!has_head || !stated_normalization(metadata)) return std::nullopt;
  return parse_recipe(fmt::format("version = 1\n[input]\nresize = \"stretch\"\nchannels = \"{}\"\n",
                                  is_caffe ? "bgr" : "rgb"),
                      is_caffe ? "its transform_param" : "its TFLite_Detection_PostProcess");
}

}  // namespace

Recipe own_recipe(const std::filesystem::path& model, const Metadata& metadata) {
  if (!has_recipe(model, metadata)) {
    if (!model.empty()) tensorflow::refuse_unfrozen_path(model);
    auto recipe = with_context(model.native(), [&] { return implied_recipe(metadata); });
    if (recipe) return std::move(*recipe);
  }
  return recipe_of_model(model, metadata);
}

void adopt_normalization(const Metadata& metadata, InputSpec& input) {
  if (input.states_normalization) return;
  const auto stated = stated_normalization(metadata);
  if (!stated) return;
  for (size_t i = 0; i < 3; ++i) {
    const float mean = stated->mean[i];
    const float divisor = stated->divisor[i];
    if (!std::isfinite(mean) || !std::isnormal(divisor) || divisor < 0) {
      fail("it says to subtract {} from pixels and divide by {}; {}", mean, divisor, kStateIt);
    }
  }
  input.mean = stated->mean;
  input.divisor = stated->divisor;
}

void fit_to_hints(Model& model, Recipe& recipe) {
  Graph& graph = model.graph;
  DetectorHints hints = DetectorHints::from_metadata(model.metadata);
  adopt_normalization(model.metadata, recipe.input);
  for (const auto& [key, value] : hints.to_metadata()) model.metadata.erase(key);
  if (normalizes(recipe.input) || !takes_bytes(graph)) quantize_input_inside(graph);
  if (recipe.overrides && hints.post_process) take_head_from(*hints.post_process, graph, recipe);
  dequantize_outputs(graph);
  if (recipe.labels.empty() && !hints.labels.empty()) {
    adopt_labels(std::move(hints.labels), graph, recipe);
  }
}

}  // namespace boxwright
