#include "recognize/sketch.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "recipe/builtin.h"

namespace boxwright::recognition {
namespace {

/// By name, unless that would not survive being written down.
std::string reference_to(const Graph& graph, size_t position) {
  const std::string& name = graph.outputs()[position].name;
  const bool is_plain = std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
  const bool is_unique = std::ranges::count(graph.outputs(), name, &Port::name) == 1;
  return is_plain && is_unique && !name.empty() ? toml_string(name) : std::to_string(position);
}

}  // namespace

Sketch::Sketch(const Graph& graph, Family chosen)
    : family(chosen),
      graph_(&graph),
      usual_(builtin_recipe_text(chosen.recipe).value_or(""),
             guessed(fmt::format("usual for {}", chosen.name))) {}

void Sketch::as_usual(std::string_view table, std::string_view key, std::string value) {
  draft.set(table, key, std::move(value), inferred(fmt::format("as in {}", family.name)));
}

void Sketch::borrow(std::string_view table) {
  for (const Draft::Entry& entry : usual_.entries()) {
    if (entry.table != table || draft.find(table, entry.key) != nullptr) continue;
    draft.set(table, entry.key, entry.value, entry.reason);
  }
}

void Sketch::locate(std::string_view piece, Span span) {
  constexpr std::array kLayouts{"rows", "channels-first", "channels-last", "flat"};
  const Table& table = *span.table;
  const std::string name = fmt::format("head.{}", piece);
  std::vector<std::string> outputs;
  outputs.reserve(table.outputs.size());
  for (const size_t position : table.outputs) outputs.push_back(reference_to(*graph_, position));
  draft.set(name, "output", outputs.size() == 1 ? outputs.front() : toml_list(outputs),
            inferred("traced to its layers"));
  if (table.layout != FieldLayout::rows) {
    draft.set(name, "layout", toml_string(kLayouts.at(static_cast<size_t>(table.layout))),
              inferred("from the order of its elements"));
  }
  if (span.width != table.width()) {
    draft.set(name, "columns", fmt::format("[{}, {}]", span.first, span.first + span.width),
              inferred("traced to their layers"));
  }
}

void Sketch::boxes(Span span, std::string_view coding) {
  locate("boxes", span);
  as_usual("head.boxes", "coding", toml_string(coding));
  if (span.width > 4) {
    draft.set("head.boxes", "bins", std::to_string(span.width / 4),
              inferred(fmt::format("{} columns for four sides", span.width)));
  }
}

void Sketch::scores(Span span, std::string_view activation) {
  locate("scores", span);
  class_count = span.width;
  if (span[0].is_probability()) {
    draft.set("head.scores", "activation", toml_string("none"), inferred("the graph applies it"));
  } else {
    draft.set("head.scores", "activation", toml_string(activation),
              inferred(fmt::format("the graph gives logits, and {} uses this", family.name)));
  }
}

void Sketch::background(std::string column, Reason reason) {
  draft.set("head.scores", "background", std::move(column), std::move(reason));
  --class_count;
  // With a softmax, a second class may pass a low threshold too.
  as_usual("head.scores", "multi_label", family.recipe == "detr" ? "false" : "true");
}

void Sketch::objectness(Span span) {
  locate("objectness", span);
  const bool is_logit = !span[0].is_probability();
  draft.set("head.objectness", "activation", toml_string(is_logit ? "sigmoid" : "none"),
            inferred(is_logit ? "the graph gives logits" : "the graph applies it"));
}

void Sketch::keypoints(Span span, int columns_each) {
  locate("keypoints", span);
  keypoint_count = span.width / columns_each;
  draft.set("head.keypoints", "count", std::to_string(keypoint_count),
            inferred(fmt::format("{} columns", span.width)));
  if (columns_each == 3) {
    draft.set("head.keypoints", "confidence",
              toml_string(span[2].is_probability() ? "probability" : "logit"),
              inferred("every third column"));
  }
}

void Sketch::levels(const Table& table) {
  std::vector<float> strides;
  strides.reserve(table.levels.size());
  for (const Level& level : table.levels) strides.push_back(static_cast<float>(level.stride));
  draft.set("head.anchors", "strides", toml_numbers(strides), inferred("from the feature maps"));
  if (table.order == AnchorOrder::by_anchor) {
    draft.set("head.anchors", "order", toml_string("by-anchor"), inferred("from the rows' order"));
  }
}

void Sketch::grid(const Table& table) {
  as_usual("head.anchors", "kind", toml_string("grid"));
  levels(table);
  if (table.has_per_cell(1)) return;
  std::vector<float> counts;
  counts.reserve(table.levels.size());
  for (const Level& level : table.levels) counts.push_back(static_cast<float>(level.per_cell));
  draft.set("head.anchors", "per_cell", toml_one_or_each(counts), inferred("from the rows"));
}

bool has_background(Span scores) {
  const Node& layer = *scores[0].layer;
  const Shape& predicted = *layer.output()->type.shape;
  if (scores.table->levels.empty())
    return predicted.empty() || predicted.back() != scores.width + 1;
  return predicted[1] != (scores.width + 1) * scores.table->levels.front().per_cell;
}

std::optional<Family> ssd_family_of(const Table& table) {
  const auto is = [&](int first_stride, std::initializer_list<int64_t> per_cell) {
    return table.has_per_cell(per_cell) && table.levels.front().stride == first_stride;
  };
  if (is(8, {2, 2, 2})) return Family{"RetinaFace", "retinaface-mnet025"};
  if (is(32, {21, 1, 1})) return Family{"FaceBoxes", "faceboxes"};
  if (is(8, {3, 2, 2, 3})) return Family{"UltraFace", "ultraface-slim-320-raw"};
  if (is(8, {4, 6, 6, 6, 4, 4})) return Family{"SSD300", "ssd300"};
  return std::nullopt;
}

Family blaze_family_of(int keypoint_count) {
  return keypoint_count == 7 ? Family{"BlazePalm", "palm-lite-tflite"}
                             : Family{"BlazeFace", "blazeface-tflite"};
}

}  // namespace boxwright::recognition
