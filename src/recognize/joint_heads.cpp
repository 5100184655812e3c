#include <algorithm>
#include <array>

#include "core/error.h"
#include "recognize/sketch.h"
#include "recognize/stated.h"

// Families whose predictions, still undecoded, share one table.
namespace boxwright::recognition {
namespace {

constexpr int kYoloBins = 16;
constexpr int kMaskWeights = 32;

bool is_softmax(const Column& column) { return column.activation == ScoreActivation::softmax; }

/// Four offsets, objectness and classes, from a layer each.
std::optional<Sketch> yolox(const Specimen& specimen, const Table& table) {
  const std::vector<int> runs = table.runs();
  if (!table.has_per_cell(1) || runs.size() != 3 || runs[0] != 4 || runs[1] != 1 ||
      !table.columns[0].is_plain()) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, {"YOLOX", "yolox-nano"});
  sketch.grid(table);
  sketch.as_usual("head.anchors", "offset", "0");
  sketch.boxes({&table, 0, 4}, "center-size");
  sketch.objectness({&table, 4, 1});
  sketch.scores({&table, 5});
  return sketch;
}

/// One map of objectness, four offsets and a softmax over the classes.
std::optional<Sketch> fastestdet(const Specimen& specimen, const Table& table) {
  const std::vector<int> runs = table.runs();
  if (!table.has_per_cell({1}) || runs.size() != 3 || runs[0] != 1 || runs[1] != 4 ||
      !table.columns[1].is_plain()) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, {"FastestDet", "fastestdet"});
  sketch.grid(table);
  sketch.as_usual("head.anchors", "offset", "0");
  sketch.objectness({&table, 0, 1});
  sketch.as_usual("head.objectness", "weight", "0.6");
  sketch.boxes({&table, 1, 4}, "fastestdet");
  sketch.scores({&table, 5}, "softmax");
  return sketch;
}

/// Bins for each side, classes and perhaps keypoints, from a layer each.
std::optional<Sketch> yolov8(const Specimen& specimen, const Table& table) {
  const std::vector<int> runs = table.runs();
  if (!table.has_per_cell(1) || runs.size() < 2 || runs.size() > 3 || runs[0] != 4 * kYoloBins ||
      !table.columns[0].is_plain() || is_softmax(table.columns[runs[0]])) {
    return std::nullopt;
  }
  const Span points{&table, runs[0] + runs[1]};
  if (points.width == kMaskWeights) refuse_segmentation();
  if (points.width == 1) refuse_rotated_boxes();
  if (points.width % 3 != 0 && points.width % 2 != 0) return std::nullopt;

  const bool has_face_points = points.width == 5 * 3;
  Sketch sketch(specimen.graph, {"YOLOv8", has_face_points ? "yolov8-lite-t-face" : "yolov8-raw"});
  sketch.grid(table);
  sketch.boxes({&table, 0, runs[0]}, "distances");
  sketch.scores({&table, runs[0], runs[1]});
  if (!points) return sketch;
  sketch.keypoints(points, points.width % 3 == 0 ? 3 : 2);
  if (points.width % 6 == 0) {
    sketch.draft.set("head.keypoints", "count", std::to_string(sketch.keypoint_count),
                     guessed("the columns could also be pairs without a confidence"));
  }
  sketch.as_usual("head.keypoints", "scale", "2");
  sketch.as_usual("head.keypoints", "shift", "-0.5");
  return sketch;
}

/// Probabilities and then bins for each side, from one layer.
std::optional<Sketch> nanodet_plus(const Specimen& specimen, const Table& table) {
  const std::vector<int> runs = table.runs();
  const Column& last = table.columns.back();
  if (!table.has_per_cell(1) || runs.size() != 2 || runs[1] % 4 != 0 || runs[1] == 4 ||
      !table.columns[0].is_probability() || !last.is_plain()) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, {"NanoDet-Plus", "nanodet-m-320"});
  sketch.grid(table);
  sketch.draft.set("head.anchors", "offset", "0", guessed("NanoDet before Plus has 0.5"));
  sketch.scores({&table, 0, runs[0]});
  sketch.boxes({&table, runs[0]}, "distances");
  return sketch;
}

Family anchored_yolo_family(const Specimen& specimen, const Table& table) {
  if (specimen.has_operator("Mish") || specimen.has_operator("Softplus")) {
    return {"YOLOv4", "yolov4-raw"};
  }
  // Darknet gives plain maps, and has no SiLU.
  if (!table.is_map || specimen.has_operator("Sigmoid") || specimen.has_operator("Swish")) {
    return {"YOLOv5", "yolov5-raw"};
  }
  // It lists YOLOv3's levels from the coarsest, and YOLOv4's from the finest.
  const bool starts_fine = table.outputs.front() < table.outputs.back();
  return starts_fine && !specimen.has_operator("LeakyRelu") ? Family{"YOLOv4", "yolov4-raw"}
                                                            : Family{"YOLOv3", "yolov3-raw"};
}

/// The sizes that were published for COCO, by stride. Training often chooses others.
std::string usual_anchor_sizes(std::string_view family, const Table& table) {
  constexpr std::array kYolov3{"[[10, 13], [16, 30], [33, 23]]", "[[30, 61], [62, 45], [59, 119]]",
                               "[[116, 90], [156, 198], [373, 326]]"};
  constexpr std::array kYolov4{"[[12, 16], [19, 36], [40, 28]]", "[[36, 75], [76, 55], [72, 146]]",
                               "[[142, 110], [192, 243], [459, 401]]"};
  constexpr std::array kTiny{"", "[[10, 14], [23, 27], [37, 58]]",
                             "[[81, 82], [135, 169], [344, 319]]"};
  const auto& known = table.levels.size() == 2 ? kTiny : family == "YOLOv4" ? kYolov4 : kYolov3;
  std::vector<std::string> sizes;
  for (const Level& level : table.levels) {
    const size_t i = level.stride / 16;
    if (level.stride < 8 || i >= known.size() || *known.at(i) == '\0') return "";
    sizes.emplace_back(known.at(i));
  }
  return sizes.size() < 2 ? "" : toml_list(sizes);
}

/// Three anchors in a cell, each with four offsets, objectness and classes, all from one layer.
std::optional<Sketch> anchored_yolo(const Specimen& specimen, const Table& whole) {
  constexpr int kPerCell = 3;
  if (whole.is_map && whole.width() % kPerCell != 0) return std::nullopt;
  const Table table = whole.is_map ? whole.among_anchors(kPerCell) : whole;
  if (!table.has_per_cell(kPerCell) || table.levels.size() < 2 || table.width() < 6 ||
      !whole.is_plain() || whole.runs().size() != 1) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, anchored_yolo_family(specimen, table));
  const std::string_view family = sketch.family.name;
  sketch.as_usual("head.anchors", "kind", toml_string("sizes"));
  sketch.levels(table);
  const std::string sizes = usual_anchor_sizes(family, table);
  sketch.draft.set("head.anchors", "sizes",
                   sizes.empty() ? "[[[10, 13], [16, 30], [33, 23]]]" : sizes,
                   sizes.empty() ? missing("three of [width, height] for each stride")
                                 : guessed(fmt::format("those of {} on COCO", family)));
  sketch.locate("boxes", {&table, 0, 4});
  sketch.draft.set("head.boxes", "coding", toml_string(family == "YOLOv5" ? "yolov5" : "yolov3"),
                   guessed(fmt::format("its layers look like {}'s", family)));
  if (family == "YOLOv4" && !sizes.empty()) {
    std::vector<float> scales;
    scales.reserve(table.levels.size());
    for (const Level& level : table.levels) {
      scales.push_back(level.stride == 8 ? 1.2F : level.stride == 16 ? 1.1F : 1.05F);
    }
    sketch.draft.set("head.boxes", "scale_xy", toml_numbers(scales), guessed("usual for YOLOv4"));
  }
  sketch.objectness({&table, 4, 1});
  sketch.scores({&table, 5});
  if (family != "YOLOv5") sketch.as_usual("head.scores", "multi_label", "true");
  return sketch;
}

}  // namespace

std::optional<Sketch> find_joint_head(const Specimen& specimen, std::span<const Table> tables) {
  const auto is_undecoded = [](const Column& c) { return c.is_plain() || c.is_probability(); };
  if (tables.size() != 1 || !std::ranges::all_of(tables[0].columns, is_undecoded)) {
    return std::nullopt;
  }
  for (const auto family : {yolox, fastestdet, yolov8, nanodet_plus, anchored_yolo}) {
    if (auto sketch = family(specimen, tables[0])) return sketch;
  }
  return std::nullopt;
}

}  // namespace boxwright::recognition
