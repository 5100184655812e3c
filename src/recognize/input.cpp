#include "recognize/input.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/tensor.h"
#include "recipe/recipe.h"

namespace boxwright::recognition {
namespace {

// Training leaves a first layer's results with a spread near 1: from 0.15 to 8 in the published
// detectors that we know. Pixels at the wrong scale move that by a factor of 60 to 255.
constexpr double kPixelSpread = 60;
constexpr double kLeastSpread = 0.025;
constexpr double kMostSpread = 50;

struct FirstLayer {
  /// What it reads is pixel * scale + shift.
  double scale = 1;
  double shift = 0;
  /// The spread of its results for inputs of spread 1.
  double gain = 0;
};

/// The root mean square of the filters' lengths, after any batch normalization.
double gain_of(const Node& convolution, const Tensor& filters) {
  const std::vector<float> weights = to_vector<float>(filters);
  const size_t count = filters.shape()[0];
  std::vector<double> squared_factors(count, 1);
  const Node* next = convolution.output()->sole_reader();
  if (next != nullptr && next->is("BatchNormalization") && next->constant_input(1) != nullptr &&
      next->constant_input(4) != nullptr) {
    const std::vector<double> scale = to_vector<double>(*next->constant_input(1));
    const std::vector<double> variance = to_vector<double>(*next->constant_input(4));
    for (size_t i = 0; i < std::min({count, scale.size(), variance.size()}); ++i) {
      squared_factors[i] = scale[i] * scale[i] / (variance[i] + 1e-5);
    }
  }
  double sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    sum += squared_factors[i / (weights.size() / count)] * weights[i] * weights[i];
  }
  return std::sqrt(sum / static_cast<double>(count));
}

std::optional<FirstLayer> first_layer_of(const Graph& graph) {
  const auto node = std::ranges::find_if(graph.nodes(), [](auto& n) { return n.is("Conv"); });
  if (node == graph.nodes().end() || node->constant_input(1) == nullptr) return std::nullopt;
  const Value& input = *node->input(0);
  if (!input.type.is_static() || input.type.shape->size() != 4) return std::nullopt;
  const Shape& shape = *input.type.shape;
  const int64_t middle = shape[2] / 2 * shape[3] + shape[3] / 2;
  const double black = trace(input, middle, {.pixel = 0}).value;
  const double scale = trace(input, middle, {.pixel = 1}).value - black;
  if (!std::isnormal(scale)) return std::nullopt;
  return FirstLayer{scale, black, std::abs(scale) * gain_of(*node, *node->constant_input(1))};
}

bool has_depthwise_layers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return node.is("Conv") && node.attributes.get<int64_t>("group", 1) > 1;
  });
}

float divisor_of(const Draft& draft) {
  const Draft::Entry* entry = draft.find("input", "divisor");
  if (entry == nullptr) return 1;
  return std::stof(entry->value.substr(entry->value.starts_with('[') ? 1 : 0));
}

/// Replaces the family's normalization where the graph speaks against it.
void weigh_first_layer(const Specimen& specimen, Sketch& sketch) {
  const std::optional<FirstLayer> layer = first_layer_of(specimen.graph);
  if (!layer) return;
  Draft& draft = sketch.draft;
  const double own_mean = -layer->shift / layer->scale;
  const double spread = layer->gain * kPixelSpread / divisor_of(draft);
  const bool may_be_vgg = sketch.family.recipe == "ssd300" || sketch.family.name == "Caffe SSD";
  if (own_mean > 16 || std::abs(layer->scale) < 0.05) {
    set_normalization(draft, kBytes, inferred("the graph normalizes pixels itself"));
  } else if (own_mean > 0.1 && own_mean < 0.9) {
    set_normalization(draft, kUnit, inferred("the graph subtracts a mean below 1"));
  } else if (spread < kLeastSpread && divisor_of(draft) > 1) {
    set_normalization(draft, kBytes, guessed("the first layer's weights are that small"));
  } else if (spread > kMostSpread && divisor_of(draft) == 1) {
    const Reason reason = guessed("the first layer's weights are too large for 0 to 255");
    // VGG has no batch normalization, and its results really are that large.
    if (!may_be_vgg) {
      draft.set("input", "channels", toml_string("rgb"), guessed("usual with ImageNet's mean"));
      set_normalization(draft, kImageNet, reason);
    } else if (has_depthwise_layers(specimen.graph)) {
      set_normalization(draft, kSigned, reason);
    }
  }
}

}  // namespace

void set_normalization(Draft& draft, const Normalization& normalization, const Reason& reason) {
  auto [name, mean, divisor] = normalization;
  const Draft::Entry* channels = draft.find("input", "channels");
  if (channels != nullptr && channels->value == toml_string("bgr")) {
    std::ranges::reverse(mean);
    std::ranges::reverse(divisor);
  }
  draft.set("input", "mean", toml_one_or_each(mean), reason);
  draft.set("input", "divisor", toml_one_or_each(divisor), reason);
}

void write_pixels(const Specimen* specimen, const Metadata& metadata, Sketch& sketch) {
  Draft& draft = sketch.draft;
  sketch.borrow("input");
  // Spelled out, so that they can be seen and edited.
  const Reason usual = guessed(fmt::format("usual for {}", sketch.family.name));
  if (draft.find("input", "mean") == nullptr) draft.set("input", "mean", "0", usual);
  if (draft.find("input", "divisor") == nullptr) draft.set("input", "divisor", "1", usual);

  if (read_ultralytics_notes(metadata).exist) {
    const Reason reason = inferred("as in every export by Ultralytics");
    draft.set("input", "channels", toml_string("rgb"), reason);
    set_normalization(draft, kUnit, reason);
  }
  if (DetectorHints::from_metadata(metadata).normalization) {
    draft.set("input", "channels", toml_string("rgb"), inferred("as TFLite's metadata implies"));
  }
  if (const auto stated = stated_normalization(metadata)) {
    const Reason reason = read_from("the model's metadata");
    draft.set("input", "mean", toml_one_or_each(stated->mean), reason);
    draft.set("input", "divisor", toml_one_or_each(stated->divisor), reason);
  } else if (specimen != nullptr && specimen->takes_bytes) {
    set_normalization(draft, kBytes, inferred("the model takes uint8"));
  } else if (specimen != nullptr) {
    weigh_first_layer(*specimen, sketch);
  }
}

void write_size(const Specimen& specimen, const UltralyticsNotes& notes, Draft& draft) {
  draft.set("input", "layout", toml_string(specimen.layout == InputLayout::nchw ? "nchw" : "nhwc"),
            read_from("the input's shape"));
  if (specimen.is_size_open && !notes.size) return;
  const Reason reason = read_from(specimen.is_size_open ? "the model's metadata" : "the graph");
  draft.set("input", "width", std::to_string(specimen.size.width), reason);
  draft.set("input", "height", std::to_string(specimen.size.height), reason);
  if (notes.stride > 0) {
    draft.set("input", "multiple", std::to_string(notes.stride), read_from("the model's metadata"));
  } else if (!specimen.is_size_open &&
             (specimen.size.width % 32 != 0 || specimen.size.height % 32 != 0)) {
    draft.erase("input", "multiple");
  }
  const Draft::Entry* resize = draft.find("input", "resize");
  if (resize->value == toml_string("none") || resize->value == toml_string("shrink")) {
    draft.set("input", "resize", toml_string("letterbox"), guessed("it keeps the aspect ratio"));
  }
}

}  // namespace boxwright::recognition
