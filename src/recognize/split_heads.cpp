#include <algorithm>
#include <array>

#include "core/error.h"
#include "recognize/sketch.h"

// Families that give their undecoded boxes, scores and keypoints as separate tables.
namespace boxwright::recognition {
namespace {

/// The tables that have no part yet.
class Unassigned {
 public:
  explicit Unassigned(std::span<const Table> tables) {
    for (const Table& table : tables) left_.push_back(&table);
  }

  bool empty() const { return left_.empty(); }

  /// The first that fits, or null.
  template <class Predicate>
  const Table* take(const Predicate& fits) {
    const auto found = std::ranges::find_if(left_, [&](const Table* t) { return fits(*t); });
    if (found == left_.end()) return nullptr;
    const Table* table = *found;
    left_.erase(found);
    return table;
  }

  /// Null unless exactly one fits.
  template <class Predicate>
  const Table* take_only(const Predicate& fits) {
    const auto count = std::ranges::count_if(left_, [&](const Table* t) { return fits(*t); });
    return count == 1 ? take(fits) : nullptr;
  }

  /// Four logits or two keypoints look just like a box, and then only a name can tell.
  const Table* take_boxes(const Graph& graph) {
    const auto fits = [](const Table& t) { return t.width() == 4 && t.is_plain(); };
    const auto is_rectified = [&](const Table& t) {
      return fits(t) && t.columns[0].met(kRectified);
    };
    const auto is_named = [&](const Table& t) {
      const std::string& name = graph.outputs()[t.outputs.front()].name;
      return fits(t) && (name.find("box") != std::string::npos || name.starts_with("loc"));
    };
    const Table* boxes = take_only(fits);
    if (boxes == nullptr) boxes = take_only(is_rectified);
    return boxes != nullptr ? boxes : take_only(is_named);
  }

  const Table* take_keypoints() {
    return take_only([](const Table& t) { return t.is_plain() && t.width() % 2 == 0; });
  }

 private:
  std::vector<const Table*> left_;
};

bool has_activation(const Table& table, ScoreActivation activation) {
  return table.is_probability() && table.columns[0].activation == activation;
}

bool has_sigmoid(const Table& table) { return has_activation(table, ScoreActivation::sigmoid); }

bool may_be_class_scores(const Table& table) { return has_sigmoid(table) || table.is_plain(); }

bool is_lone_score(const Table& table) { return table.width() == 1 && may_be_class_scores(table); }

/// Distances to the sides, classes and centerness.
std::optional<Sketch> fcos(const Specimen& specimen, Unassigned tables) {
  const Table* boxes = tables.take_boxes(specimen.graph);
  const Table* centerness = tables.take(is_lone_score);
  const Table* scores = tables.take(may_be_class_scores);
  if (boxes == nullptr || centerness == nullptr || scores == nullptr || !tables.empty() ||
      scores->is_plain() != centerness->is_plain() || !boxes->has_per_cell(1) ||
      !boxes->columns[0].met(kRectified)) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, {"FCOS", "fcos"});
  sketch.grid(*boxes);
  sketch.borrow("head.anchors");
  sketch.boxes({boxes}, "distances");
  sketch.as_usual("head.boxes", "limit", toml_string("input"));
  sketch.scores({scores});
  sketch.as_usual("head.scores", "multi_label", "true");
  sketch.objectness({centerness});
  sketch.as_usual("head.objectness", "weight", "0.5");
  return sketch;
}

/// YOLOX's head in pieces, with keypoints.
std::optional<Sketch> yunet(const Specimen& specimen, Unassigned tables) {
  const Table* objectness = tables.take(is_lone_score);
  const Table* scores = tables.take(has_sigmoid);
  if (scores == nullptr) scores = tables.take(is_lone_score);
  const Table* boxes = tables.take_boxes(specimen.graph);
  if (scores == nullptr) scores = tables.take_only(may_be_class_scores);
  const Table* points = tables.take_keypoints();
  if (objectness == nullptr || scores == nullptr || boxes == nullptr || !tables.empty() ||
      scores->is_plain() != objectness->is_plain() || !boxes->has_per_cell(1)) {
    return std::nullopt;
  }
  // With one class, only their product matters. YuNet lists the class first.
  if (scores->width() == 1) std::swap(scores, objectness);
  Sketch sketch(specimen.graph, points != nullptr ? Family{"YuNet", "yunet-n-dynamic"}
                                                  : Family{"YOLOX", "yolox-nano"});
  sketch.grid(*boxes);
  sketch.as_usual("head.anchors", "offset", "0");
  sketch.boxes({boxes}, "center-size");
  if (points == nullptr) {
    sketch.draft.set("head.boxes", "coding", toml_string("center-size"),
                     guessed("FCOS has the same outputs, as \"distances\""));
  }
  sketch.scores({scores});
  sketch.objectness({objectness});
  if (points != nullptr) sketch.keypoints({points}, 2);
  return sketch;
}

/// Two anchors in a cell, each with distances, sigmoid scores and perhaps keypoints.
std::optional<Sketch> scrfd(const Specimen& specimen, Unassigned tables) {
  const Table* scores = tables.take(has_sigmoid);
  if (scores == nullptr) scores = tables.take(is_lone_score);
  const Table* boxes = tables.take_boxes(specimen.graph);
  const Table* points = tables.take_keypoints();
  if (scores == nullptr || boxes == nullptr || !tables.empty() || !boxes->has_per_cell(2)) {
    return std::nullopt;
  }
  Sketch sketch(specimen.graph, {"SCRFD", "scrfd-500m-kps"});
  sketch.grid(*boxes);
  sketch.as_usual("head.anchors", "offset", "0");
  sketch.boxes({boxes}, "distances");
  sketch.scores({scores});
  if (points != nullptr) sketch.keypoints({points}, 2);
  return sketch;
}

/// Bins for each side: eight in NanoDet, and sixteen in YOLOv8.
std::optional<Sketch> binned(const Specimen& specimen, Unassigned tables) {
  const Table* boxes = tables.take_only(
      [](const Table& t) { return t.is_plain() && (t.width() == 4 * 8 || t.width() == 4 * 16); });
  const Table* scores = tables.take(may_be_class_scores);
  if (boxes == nullptr || scores == nullptr || !tables.empty() || !boxes->has_per_cell(1)) {
    return std::nullopt;
  }
  const bool is_nanodet = boxes->width() == 4 * 8;
  Sketch sketch(specimen.graph,
                is_nanodet ? Family{"NanoDet", "nanodet-m-320"} : Family{"YOLOv8", "yolov8-raw"});
  sketch.grid(*boxes);
  sketch.boxes({boxes}, "distances");
  sketch.scores({scores});
  if (!is_nanodet) return sketch;
  std::vector<float> offsets;
  offsets.reserve(boxes->levels.size());
  for (const Level& level : boxes->levels) {
    offsets.push_back(0.5F - 0.5F / static_cast<float>(level.stride));
  }
  sketch.draft.set("head.anchors", "offset", toml_numbers(offsets), guessed("NanoDet-Plus has 0"));
  sketch.as_usual("head.boxes", "limit", toml_string("input"));
  return sketch;
}

/// A box and its keypoints from one layer, and one logit.
std::optional<Sketch> blaze(const Specimen& specimen, Unassigned tables) {
  const Table* scores = tables.take(is_lone_score);
  const Table* boxes = tables.take_keypoints();
  if (scores == nullptr || boxes == nullptr || !tables.empty() || boxes->width() <= 4 ||
      boxes->runs().size() != 1) {
    return std::nullopt;
  }
  const Span points{boxes, 4};
  const bool has_usual_anchors = boxes->levels.size() > 1 && boxes->levels[0].per_cell == 2;
  if (!has_usual_anchors && points.width != 2 * 6) return std::nullopt;
  Sketch sketch(specimen.graph, blaze_family_of(points.width / 2));
  sketch.grid(*boxes);
  sketch.boxes({boxes, 0, 4}, "center-size-linear");
  sketch.as_usual("head.boxes", "units", toml_string("pixels"));
  sketch.keypoints(points, 2);
  sketch.scores({scores});
  return sketch;
}

/// torchvision's: six levels whose sizes run from 0.2 to 0.95 of the input.
void guess_ssdlite(const Table& boxes, ImageSize input, Sketch& sketch) {
  const Reason reason = guessed("those of torchvision's SSDLite");
  const auto sides = [&](int first_level) {
    std::vector<std::string> levels;
    for (int i = first_level; i < first_level + 6; ++i) {
      levels.push_back(fmt::format("[{}]", std::min(20 + 15 * i, 100) * input.width / 100.0));
    }
    return toml_list(levels);
  };
  Draft& draft = sketch.draft;
  sketch.levels(boxes);
  draft.set("head.anchors", "min_sizes", sides(0), reason);
  draft.set("head.anchors", "max_sizes", sides(1), reason);
  draft.set("head.anchors", "aspect_ratios", toml_list(std::vector<std::string>(6, "[2, 3]")),
            reason);
  draft.set("head.anchors", "spacing", toml_string("even"), reason);
  draft.set("head.anchors", "clip", "true", reason);
  const Reason usual = guessed("usual for SSDLite");
  for (const char* key : {"mean", "divisor"}) draft.set("input", key, "127.5", usual);
  draft.set("nms", "iou", "0.55", usual);
  draft.set("nms", "max_det", "300", usual);
}

/// Offsets from prior boxes, a softmax with a background, and perhaps keypoints.
std::optional<Sketch> ssd(const Specimen& specimen, Unassigned tables) {
  const Table* boxes = tables.take_boxes(specimen.graph);
  const Table* scores =
      tables.take([](const Table& t) { return has_activation(t, ScoreActivation::softmax); });
  if (scores == nullptr) scores = tables.take_only([](const Table& t) { return t.is_plain(); });
  if (scores == nullptr) scores = tables.take([](const Table& t) { return t.width() == 2; });
  const Table* points = tables.take_keypoints();
  if (boxes == nullptr || scores == nullptr || !tables.empty() || boxes->is_map ||
      boxes->has_per_cell(1) || (scores->is_plain() && scores->width() == 1)) {
    return std::nullopt;
  }
  std::optional<Family> known = ssd_family_of(*boxes);
  // SSD300's sizes and strides are for that input alone.
  const bool is_ssd300 = known && known->recipe == "ssd300";
  const bool is_300 = specimen.size.width == 300 && specimen.size.height == 300;
  if (is_ssd300 && !is_300 && !specimen.is_size_open) known.reset();
  Sketch sketch(specimen.graph, known.value_or(Family{"SSD", "ssd300"}));
  sketch.as_usual("head.anchors", "kind", toml_string("ssd"));
  if (known) {
    if (!is_ssd300) sketch.levels(*boxes);
    sketch.borrow("head.anchors");
  } else if (boxes->has_per_cell({6, 6, 6, 6, 6, 6}) && !specimen.is_size_open) {
    guess_ssdlite(*boxes, specimen.size, sketch);
  } else {
    sketch.levels(*boxes);
    std::vector<float> counts;
    counts.reserve(boxes->levels.size());
    for (const Level& level : boxes->levels) counts.push_back(static_cast<float>(level.per_cell));
    sketch.draft.set("head.anchors", "min_sizes", "[[16, 32], [64, 128]]",
                     missing(fmt::format("with max_sizes and aspect_ratios, to make {} in a cell",
                                         toml_numbers(counts))));
  }
  sketch.boxes({boxes}, "center-size");
  sketch.as_usual("head.boxes", "variances", "[0.1, 0.2]");
  if (sketch.family.recipe == "ssd300")
    sketch.as_usual("head.boxes", "limit", toml_string("input"));
  sketch.scores({scores}, "softmax");
  if (has_background(Span{scores})) sketch.background("0", inferred("as in every SSD"));
  if (points != nullptr) sketch.keypoints({points}, 2);
  return sketch;
}

}  // namespace

std::optional<Sketch> find_split_head(const Specimen& specimen, std::span<const Table> tables) {
  const auto has_same_rows = [&](const Table& table) {
    return table.levels == tables[0].levels && table.order == tables[0].order;
  };
  if (tables.size() < 2 || tables[0].levels.empty() ||
      !std::ranges::all_of(tables, has_same_rows)) {
    return std::nullopt;
  }
  for (const auto family : {fcos, yunet, scrfd, binned, blaze, ssd}) {
    if (auto sketch = family(specimen, Unassigned(tables))) return sketch;
  }
  // Maps do not show how many anchors share their channels.
  std::vector<Table> halves;
  for (const Table& table : tables) {
    if (!table.is_map || table.width() % 2 != 0) return std::nullopt;
    halves.push_back(table.among_anchors(2));
  }
  return scrfd(specimen, Unassigned(halves));
}

}  // namespace boxwright::recognition
