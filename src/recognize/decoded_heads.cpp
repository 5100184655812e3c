#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/shape.h"
#include "recognize/sketch.h"
#include "recognize/stated.h"

// Graphs that give coordinates. What each column means is measured, whatever the family: an x is
// what grows by one cell from a cell to the next on its right.
namespace boxwright::recognition {
namespace {

struct BoxForm {
  Span span;
  bool is_corners = false;
  bool y_first = false;
  std::string_view units;
};

/// The part that each column plays.
struct Parts {
  BoxForm box;
  Span keypoints;
  int columns_per_keypoint = 2;
  Span scores;
  Span objectness;
  Span class_ids;
  const Table* count = nullptr;
};

bool is_x(const Column& column) { return column.step_x > 0 && column.step_y == 0; }
bool is_y(const Column& column) { return column.step_y > 0 && column.step_x == 0; }
bool is_from_queries(const Column& c) { return c.layer != nullptr && c.cell.map_width == 0; }

/// Empty if a cell's step is neither in pixels nor in fractions of the input.
std::string_view units_of(const Column& x, ImageSize input) {
  // Padding makes a map's cells a little wider or narrower than its stride.
  const auto is_near = [](double ratio) { return ratio > 0.75 && ratio < 1.33; };
  const double span = x.step_x * static_cast<double>(x.cell.map_width);
  return is_near(span) ? "input" : is_near(span / input.width) ? "pixels" : "";
}

std::optional<BoxForm> box_on_a_grid(const Table& table, ImageSize input) {
  const auto first = std::ranges::find_if(table.columns, &Column::moves) - table.columns.begin();
  if (first + 4 > table.width()) return std::nullopt;
  const Span span{&table, static_cast<int>(first), 4};
  const bool y_first = is_y(span[0]);
  const int x = y_first ? 1 : 0;
  const int y = 1 - x;
  const bool is_corners = is_x(span[x + 2]) && is_y(span[y + 2]) &&
                          (table.width() == 4 || span[2].layer == span[0].layer);
  const bool has_size = !span[2].moves() && !span[3].moves() && span[2].layer != nullptr;
  const std::string_view units = units_of(span[x], input);
  if (!is_x(span[x]) || !is_y(span[y]) || !(is_corners || has_size) || units.empty()) {
    return std::nullopt;
  }
  return BoxForm{span, is_corners, y_first, units};
}

/// A transformer's boxes are four sigmoids, so they trace as half the input in its middle.
std::optional<BoxForm> box_of_a_query(const Table& table, ImageSize input) {
  if (table.width() < 4 || table.layout != FieldLayout::rows) return std::nullopt;
  const Span span{&table, 0, 4};
  for (const bool is_corners : {false, true}) {
    for (const bool in_pixels : {false, true}) {
      const auto fits = [&](int i) {
        const double side = !in_pixels ? 1 : i % 2 == 0 ? input.width : input.height;
        const double expected = !is_corners ? 0.5 : i < 2 ? 0.25 : 0.75;
        return is_from_queries(span[i]) && span[i].activation == ScoreActivation::sigmoid &&
               std::abs(span[i].value / side - expected) < 0.01;
      };
      if (fits(0) && fits(1) && fits(2) && fits(3)) {
        return BoxForm{span, is_corners, false, in_pixels ? "pixels" : "input"};
      }
    }
  }
  return std::nullopt;
}

std::optional<BoxForm> find_box(std::span<const Table> tables, ImageSize input) {
  std::vector<BoxForm> found;
  for (const Table& table : tables) {
    std::optional<BoxForm> box = box_on_a_grid(table, input);
    if (!box) box = box_of_a_query(table, input);
    if (box) found.push_back(*box);
  }
  // Keypoints start like corners, and a query's probabilities like a box.
  if (found.size() > 1) std::erase_if(found, [](auto& box) { return box.span.table->width() > 4; });
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

/// The keypoints that start at this column, if any do.
void find_keypoints(const Table& table, int first, Parts& parts) {
  const auto has_point = [&](int at) {
    return at + 1 < table.width() && is_x(table.columns[at]) && is_y(table.columns[at + 1]);
  };
  const bool is_last = first + 3 == table.width() && parts.scores;
  const int each = !has_point(first + 2) && (has_point(first + 3) || is_last) ? 3 : 2;
  int end = first;
  while (has_point(end) && end + each <= table.width()) end += each;
  parts.keypoints = {&table, first, end - first};
  parts.columns_per_keypoint = each;
}

/// Adjacent columns from one layer, with one activation.
Span run_from(const Table& table, int first) {
  const Column& lead = table.columns[first];
  int end = first + 1;
  while (end < table.width() && table.columns[end].layer == lead.layer &&
         table.columns[end].activation == lead.activation && !table.columns[end].moves()) {
    ++end;
  }
  return {&table, first, end - first};
}

/// Returns false if there is no room for more scores.
bool add_scores(Span run, Parts& parts) {
  if (parts.objectness) return false;
  if (parts.scores && parts.scores.width > 1) {
    parts.objectness = run;
    return run.width == 1;
  }
  parts.objectness = std::exchange(parts.scores, run);
  return true;
}

/// Returns false if a column has no known meaning.
bool assign_columns(const Table& table, const Graph& graph, Parts& parts) {
  if (element_count(*graph.outputs()[table.outputs.front()].value->type.shape) == 1) {
    return std::exchange(parts.count, &table) == nullptr;
  }
  for (int i = 0; i < table.width();) {
    const Column& column = table.columns[i];
    if (&table == parts.box.span.table && i == parts.box.span.first) {
      i += 4;
    } else if (column.moves()) {
      if (parts.keypoints) return false;
      find_keypoints(table, i, parts);
      if (!parts.keypoints) return false;
      i += parts.keypoints.width;
    } else if (column.layer == nullptr) {
      // YOLOv6 has a constant objectness of 1. An image's number comes before the class's.
      if (column.value != 1 || column.met(kSelected)) parts.class_ids = {&table, i, 1};
      ++i;
    } else {
      const Span run = run_from(table, i);
      const bool is_logit = column.activation == ScoreActivation::none && !column.met(kUnknown);
      if (is_logit && parts.scores && run.width == 32) refuse_segmentation();
      if ((!column.is_probability() && !is_logit) || !add_scores(run, parts)) return false;
      i += run.width;
    }
  }
  return true;
}

/// Where anchors take a box, its objectness and its classes from one layer, as in YOLOv5.
void split_off_objectness(Parts& parts) {
  const Span all = parts.scores;
  if (parts.objectness || all.width < 2 || all[0].layer != parts.box.span[0].layer ||
      all.table->levels.empty() || all.table->has_per_cell(1)) {
    return;
  }
  // A product of two sigmoids traces as 1/4.
  const auto is_product = [](const Column& c) { return c.is_probability() && c.value < 0.3; };
  if (is_product(all[0])) return;
  if (!is_product(all[1])) parts.objectness = {all.table, all.first, 1};
  parts.scores = {all.table, all.first + 1, all.width - 1};
}

/// Only DETR itself has a softmax. Its successors use deformable attention, or at least a focal
/// loss, whose biases start far below 0.
bool has_sigmoid_queries(const Specimen& specimen, Span scores) {
  if (scores[0].is_probability()) return scores[0].activation == ScoreActivation::sigmoid;
  double sum = 0;
  for (int i = 0; i < scores.width; ++i) sum += scores[i].value;
  return specimen.has_operator("GridSample") || sum / scores.width < -2;
}

/// It decides nothing about the head, only which preprocessing and thresholds to guess.
Family family_of(const Specimen& specimen, const Parts& parts) {
  const Span box = parts.box.span;
  const int points = parts.keypoints.width / parts.columns_per_keypoint;
  if (is_from_queries(box[0]) && parts.scores) {
    return has_sigmoid_queries(specimen, parts.scores) ? Family{"RT-DETR", "rt-detr"}
                                                       : Family{"DETR", "detr"};
  }
  const bool is_linear = box[0].activation == ScoreActivation::none && !box[2].met(kExponential);
  if (is_linear && parts.keypoints && parts.keypoints[0].layer == box[0].layer) {
    return blaze_family_of(points);
  }
  if (box[0].activation == ScoreActivation::none && box[2].met(kExponential)) {
    if (const auto known = ssd_family_of(*box.table)) return *known;
    if (parts.scores && parts.scores[0].activation == ScoreActivation::softmax) {
      return points == 5 ? Family{"RetinaFace", "retinaface-mnet025"} : Family{"SSD", "ssd300"};
    }
    return points == 5 ? Family{"YuNet", "yunet-n-dynamic"} : Family{"YOLOX", "yolox-nano"};
  }
  if (is_linear && box.table->has_per_cell(2)) return {"SCRFD", "scrfd-500m-kps"};
  if (box[0].activation == ScoreActivation::sigmoid) {
    return box[2].met(kExponential) ? Family{"YOLOv3", "yolov3-raw"} : Family{"YOLOv5", "yolov5"};
  }
  if (parts.scores && parts.scores[0].layer == box[0].layer) return {"NanoDet", "nanodet-m-320"};
  return {"YOLOv8 and later", points == 17 ? "yolov8-pose" : "yolov8"};
}

void write_boxes(const Specimen& specimen, const Parts& parts, Sketch& sketch) {
  const Reason measured = inferred("the graph decodes them so");
  const BoxForm& box = parts.box;
  sketch.locate("boxes", box.span);
  Draft& draft = sketch.draft;
  draft.set("head.boxes", "coding", toml_string(box.is_corners ? "corners" : "center-size-linear"),
            measured);
  draft.set("head.boxes", "units", toml_string(box.units), measured);
  if (box.y_first) draft.set("head.boxes", "y_first", "true", measured);
  if (!parts.keypoints) return;
  sketch.keypoints(parts.keypoints, parts.columns_per_keypoint);
  const std::string_view units = units_of(parts.keypoints[0], specimen.size);
  draft.set("head.keypoints", "units", toml_string(units.empty() ? "pixels" : units),
            units.empty() ? missing("they are neither pixels nor fractions") : measured);
}

void write_class_ids(const Parts& parts, Sketch& sketch) {
  sketch.locate("class_ids", parts.class_ids);
  const Column& score = parts.scores[0];
  const Shape& predicted = *score.layer->output()->type.shape;
  const size_t channel_axis = is_from_queries(score) ? predicted.size() - 1 : 1;
  sketch.class_count = !predicted.empty() && predicted[channel_axis] == 80 ? 80 : 0;
  if (score.activation == ScoreActivation::softmax && !is_from_queries(score)) {
    sketch.draft.set("head.class_ids", "background", "0", guessed("ids after a softmax count it"));
  }
}

void write_scores(const Parts& parts, Sketch& sketch) {
  const std::string_view recipe = sketch.family.recipe;
  const bool is_ssd = ssd_family_of(*parts.box.span.table) || sketch.family.name == "SSD";
  const bool is_logit = !parts.scores[0].is_probability();
  const bool is_softmax = is_logit ? parts.scores.width > 1 && (is_ssd || recipe == "detr")
                                   : parts.scores[0].activation == ScoreActivation::softmax;
  sketch.scores(parts.scores);
  if (is_logit) {
    sketch.draft.set("head.scores", "activation", toml_string(is_softmax ? "softmax" : "sigmoid"),
                     guessed(fmt::format("the graph gives logits, as {}", sketch.family.name)));
  }
  if (parts.objectness) sketch.objectness(parts.objectness);
  if (parts.class_ids) {
    write_class_ids(parts, sketch);
  } else if (is_softmax && parts.scores.width > 1 && has_background(parts.scores)) {
    sketch.background(recipe == "detr" ? toml_string("last") : "0",
                      inferred(fmt::format("as in {}", sketch.family.name)));
  } else if (recipe == "rt-detr") {
    sketch.as_usual("head.scores", "multi_label", "true");
  }
}

}  // namespace

std::optional<Sketch> find_decoded_head(const Specimen& specimen, std::span<const Table> tables) {
  for (const Table& table : tables) {
    const auto is_rotated = [](const Column& c) { return c.met(kRotated) && c.cell.map_width > 0; };
    if (std::ranges::any_of(table.columns, is_rotated)) refuse_rotated_boxes();
  }
  const std::optional<BoxForm> box = find_box(tables, specimen.size);
  if (!box) return std::nullopt;
  Parts parts{*box};
  for (const Table& table : tables) {
    if (!assign_columns(table, specimen.graph, parts)) return std::nullopt;
  }
  split_off_objectness(parts);
  if (parts.class_ids ? parts.scores.width != 1 : !parts.scores && !specimen.has_nms) {
    return std::nullopt;
  }

  Sketch sketch(specimen.graph, family_of(specimen, parts));
  write_boxes(specimen, parts, sketch);
  if (parts.scores) write_scores(parts, sketch);
  if (parts.count != nullptr) {
    sketch.locate("count", {parts.count});
    sketch.draft.erase("head.count", "layout");
  }
  if (specimen.has_nms) {
    sketch.draft.set("nms", "kind", toml_string("none"), inferred("the graph has its own"));
  } else if (box->span[0].met(kSelected) && parts.class_ids) {
    sketch.draft.set("nms", "kind", toml_string("none"),
                     guessed("a graph that keeps its best rows seldom leaves duplicates"));
  }
  return sketch;
}

}  // namespace boxwright::recognition
