#include "recognize/recognize.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/shape.h"
#include "formats/caffe/notes.h"
#include "interpret/interpret.h"
#include "interpret/quantized.h"
#include "recipe/recipe.h"
#include "recognize/cascade.h"
#include "recognize/input.h"
#include "recognize/sketch.h"

namespace boxwright::recognition {
namespace {

/// "a, b and c"
std::string listed(std::span<const std::string> items) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    text.append(i == 0 ? "" : i + 1 == items.size() ? " and " : ", ").append(items[i]);
  }
  return text;
}

std::string dotted(const Draft::Entry& entry) {
  return entry.table.empty() ? entry.key : fmt::format("{}.{}", entry.table, entry.key);
}

/// A wrong threshold or resampler changes results a little. These can ruin them.
bool is_weighty(const Draft::Entry& entry) {
  constexpr std::array<std::string_view, 8> kKeys{
      "labels", "channels", "mean", "divisor", "file", "kind", "transpose", "keypoint_order"};
  if (entry.table == "nms") return entry.key == "kind" && entry.value == toml_string("none");
  return entry.table == "feeds" || (entry.table.starts_with("head.") && entry.key != "clip") ||
         std::ranges::count(kKeys, entry.key) > 0;
}

Recognition unrecognised(std::string obstacle) {
  Draft draft;
  draft.set("input", "resize", toml_string("letterbox"), missing("or \"stretch\""));
  draft.set("input", "channels", toml_string("rgb"), missing("or \"bgr\""));
  set_normalization(draft, kUnit, guessed("the commonest"));
  draft.set("head.boxes", "output", "0", missing("a name or a position"));
  draft.set("head.boxes", "coding", toml_string("corners"), missing("see docs/recipes.md"));
  draft.set("head.boxes", "units", toml_string("pixels"), missing("or \"input\", or head.anchors"));
  draft.set("head.scores", "output", "1", missing("with columns, if it shares the boxes' output"));
  return {"", std::move(obstacle), std::move(draft)};
}

void write_labels(const Metadata& metadata, Sketch& sketch) {
  Draft& draft = sketch.draft;
  // A Detector fits a TFLite file's own labels to the head.
  if (!DetectorHints::from_metadata(metadata).labels.empty()) return;
  const int64_t count = sketch.class_count;
  std::vector<std::string> names = read_ultralytics_notes(metadata).names;
  if (!names.empty() &&
      (std::ssize(names) == count || draft.find("head.class_ids", "output") != nullptr)) {
    for (std::string& name : names) name = toml_string(name);
    draft.set("", "labels", toml_list(names), read_from("the model's metadata"));
    return;
  }
  sketch.borrow("");
  const Draft::Entry* entry = draft.find("", "labels");
  const std::string usual = entry != nullptr ? entry->value : "";
  const bool is_lone = count == 1 || draft.find("head.scores", "output") == nullptr;
  const bool names_one = usual.starts_with('[') && usual.find(',') == std::string::npos;
  if ((is_lone && names_one && count <= 1) || (count == 80 && usual == toml_string("coco-darknet")))
    return;
  draft.erase("", "labels");
  if (count == 80 || count == 90 || count == 91) {
    draft.set("", "labels", count == 80 ? toml_string("coco") : fmt::format("\"coco-{}\"", count),
              guessed(fmt::format("there are {} classes", count)));
  }
}

void write_feeds(const Specimen& specimen, Draft& draft) {
  for (const auto& [name, feed, is_certain] : specimen.other_inputs) {
    draft.set("feeds", name, feed.empty() ? "1" : feed,
              feed.empty() ? missing("an input of unknown purpose")
              : is_certain ? inferred("the graph's NMS reads it")
                           : guessed("from its type and shape"));
  }
}

/// The family's thresholds, without those that this head gives no effect.
void write_nms(const UltralyticsNotes& notes, Sketch& sketch) {
  Draft& draft = sketch.draft;
  if (notes.end_to_end && draft.find("head.class_ids", "output") != nullptr) {
    draft.set("nms", "kind", toml_string("none"), read_from("the model's metadata"));
  }
  sketch.borrow("nms");
  if (sketch.family.name == "UltraFace" && sketch.class_count > 1) {
    draft.set("nms", "conf", "0.3", guessed("the classes share a face's score"));
    draft.erase("nms", "max_candidates");
  }
  const auto is_fed = [&](std::string_view source) {
    return std::ranges::any_of(draft.entries(), [&](const Draft::Entry& entry) {
      return entry.table == "feeds" && entry.value == toml_string(source);
    });
  };
  if (draft.find("head.anchors", "kind") == nullptr) draft.erase("nms", "max_per_level");
  if (draft.find("head.scores", "output") == nullptr && !is_fed("conf")) draft.erase("nms", "conf");
  if (is_fed("max_det") && draft.find("nms", "max_det") == nullptr) {
    draft.set("nms", "max_det", "300", guessed("the graph needs a limit"));
  }
  const Draft::Entry* kind = draft.find("nms", "kind");
  if (kind == nullptr || kind->value != toml_string("none")) return;
  for (const char* key : {"per_class", "plus_one"}) draft.erase("nms", key);
  if (!is_fed("iou")) draft.erase("nms", "iou");
}

/// Adds all but the head.
Recognition complete(const Specimen* specimen, const Metadata& metadata, Sketch sketch) {
  const UltralyticsNotes notes = read_ultralytics_notes(metadata);
  Draft& draft = sketch.draft;
  write_labels(metadata, sketch);
  write_pixels(specimen, metadata, sketch);
  if (specimen != nullptr) {
    write_size(*specimen, notes, draft);
    write_feeds(*specimen, draft);
  }
  sketch.borrow("head");
  for (const char* key : {"output", "layout"}) draft.erase("head", key);
  write_nms(notes, sketch);
  return {std::string(sketch.family.name), "", std::move(draft)};
}

std::optional<Specimen> specimen_if_any(const Graph* graph, const Metadata& metadata) {
  try {
    if (graph != nullptr) return make_specimen(*graph, caffe::read_notes(metadata).input_size);
  } catch (const Error&) {
    return std::nullopt;  // Opening the model will say what is wrong with it.
  }
  return std::nullopt;
}

/// A model that ends in Caffe's DetectionOutput or in TFLite_Detection_PostProcess needs no [head].
std::optional<Recognition> with_own_head(const Graph* graph, const Metadata& metadata) {
  const DetectorHints hints = DetectorHints::from_metadata(metadata);
  const auto layer = caffe::read_notes(metadata).detection_output;
  if (!layer && !hints.post_process) return std::nullopt;
  std::optional<Specimen> specimen = specimen_if_any(graph, metadata);
  const Graph no_graph;
  Sketch sketch(no_graph, layer ? Family{"Caffe SSD", "yufacedetectnet-caffe"}
                                : Family{"TensorFlow SSD", "ssd-mobilenet-v1-uint8-tflite"});
  sketch.as_usual("input", "resize", toml_string("stretch"));
  sketch.as_usual("input", "channels", toml_string(layer ? "bgr" : "rgb"));
  if (!layer) set_normalization(sketch.draft, kSigned, guessed("usual for TensorFlow SSD"));
  write_pixels(specimen ? &*specimen : nullptr, metadata, sketch);

  const Value* scores =
      specimen && !layer ? specimen->graph.find_value(hints.post_process->scores) : nullptr;
  if (hints.labels.empty() && scores != nullptr && scores->type.is_static() &&
      scores->type.shape->size() == 3 && scores->type.shape->back() == 90) {
    sketch.draft.set("", "labels", toml_string("coco-90"), guessed("there are 90 classes"));
  }
  // Such layers are mostly left at the threshold that suits evaluation.
  if ((layer ? layer->confidence_threshold : hints.post_process->conf) < 0.05F) {
    sketch.draft.set("nms", "conf", "0.25", guessed("the model's own lets nearly everything pass"));
  }
  return Recognition{std::string(sketch.family.name), "", std::move(sketch.draft)};
}

/// A map of 32 prototypes at a quarter of the input's size, or more.
void refuse_mask_prototypes(const Specimen& specimen) {
  for (const Port& output : specimen.graph.outputs()) {
    const Shape shape = output.value->type.shape.value_or(Shape{});
    const auto is_large = [&](int64_t height) { return height * 4 >= specimen.size.height; };
    if (shape.size() == 4 && specimen.graph.outputs().size() > 1 &&
        ((shape[1] == 32 && is_large(shape[2])) ||
         (shape[3] == 32 && is_large(shape[1]) && is_large(shape[2]) && shape[2] != 32))) {
      refuse_segmentation();
    }
  }
}

std::string describe_outputs(const Graph& graph) {
  constexpr size_t kMostNamed = 12;
  std::vector<std::string> shapes;
  for (const Port& port : graph.outputs()) {
    if (shapes.size() == kMostNamed) break;
    shapes.push_back(format_shape(port.value->type.shape.value_or(Shape{})));
  }
  if (shapes.size() == 1 && graph.outputs()[0].value->type.shape.value_or(Shape{}).size() == 2) {
    return fmt::format("its one output {} looks like a classifier's", shapes[0]);
  }
  return fmt::format("no known head has outputs like {}", listed(shapes));
}

/// For a lone table of undecoded predictions, the general examples would lead nowhere.
void write_raw_examples(const Table& table, Sketch& sketch) {
  Draft& draft = sketch.draft;
  draft.set("head.anchors", "kind", toml_string("grid"), missing("or \"sizes\" or \"ssd\""));
  sketch.levels(table);
  sketch.locate("boxes", {&table});
  sketch.locate("scores", {&table});
  draft.erase("head.boxes", "units");
  draft.set("head.boxes", "coding", toml_string("yolov3"), missing("see docs/recipes.md"));
  draft.set("head.boxes", "columns", "[0, 4]", missing("those of the box"));
  draft.set("head.scores", "columns", "[4, \"end\"]",
            missing("those of the classes, without head.objectness"));
  draft.set("head.scores", "activation", toml_string("sigmoid"),
            missing("or \"softmax\" or \"none\""));
}

/// All that the graph and the metadata tell of a model whose head is of no known kind.
Recognition with_unknown_head(const Specimen& specimen, const Metadata& metadata,
                              std::span<const Table> tables) {
  Recognition unknown = unrecognised(describe_outputs(specimen.graph));
  Sketch sketch(specimen.graph, {});
  sketch.draft = std::move(unknown.draft);
  write_pixels(&specimen, metadata, sketch);
  write_size(specimen, {}, sketch.draft);
  write_feeds(specimen, sketch.draft);
  if (tables.size() == 1 && !tables[0].levels.empty() && tables[0].width() > 4 &&
      std::ranges::none_of(tables[0].columns, &Column::moves)) {
    write_raw_examples(tables[0], sketch);
  }
  unknown.draft = std::move(sketch.draft);
  return unknown;
}

/// The shapes that it leaves unknown would otherwise get the blame.
void refuse_unsupported_operators(const Graph& graph) {
  Graph lowered = graph.clone();
  lowered.remove_unused();
  lower_quantized_operators(lowered);
  check_supported(lowered);
}

}  // namespace

std::string Recognition::shortfall() const {
  std::vector<std::string> keys;
  for (const Draft::Entry& entry : draft.entries()) {
    if (entry.reason.basis == Basis::missing) keys.push_back(dotted(entry));
  }
  if (keys.empty()) return "";
  return fmt::format("{}. A recipe must set {}",
                     family.empty()
                         ? "it was not recognised: " + obstacle
                         : fmt::format("it looks like {}, but not all can be told", family),
                     listed(keys));
}

std::string Recognition::doubts() const {
  constexpr size_t kLongestValue = 32;
  std::vector<std::string> guesses;
  for (const Draft::Entry& entry : draft.entries()) {
    if (entry.reason.basis != Basis::guessed || !is_weighty(entry)) continue;
    guesses.push_back(entry.value.size() > kLongestValue
                          ? dotted(entry)
                          : fmt::format("{} = {}", dotted(entry), entry.value));
  }
  return guesses.empty() ? "" : fmt::format("taken for {}, guessing {}", family, listed(guesses));
}

Recognition recognize(const Graph& graph, const Metadata& metadata,
                      const std::filesystem::path& file) {
  refuse_other_tasks(metadata);
  if (auto recognition = with_own_head(&graph, metadata)) return std::move(*recognition);
  if (auto draft = draft_cascade_of(graph, file)) return {"MTCNN", "", std::move(*draft)};

  std::optional<Specimen> specimen;
  std::vector<Table> tables;
  std::string obstacle;
  try {
    refuse_unsupported_operators(graph);
    specimen = make_specimen(graph, read_ultralytics_notes(metadata).size);
    tables = gather_tables(*specimen);
  } catch (const Error& error) {
    obstacle = error.what();
  }
  if (specimen) refuse_mask_prototypes(*specimen);
  if (!specimen || !obstacle.empty()) return unrecognised(obstacle);
  for (HeadFinder* find : {find_decoded_head, find_joint_head, find_split_head}) {
    if (auto sketch = find(*specimen, tables))
      return complete(&*specimen, metadata, std::move(*sketch));
  }
  return with_unknown_head(*specimen, metadata, tables);
}

Recognition recognize(std::span<const TensorInfo> outputs, const Metadata& metadata) {
  refuse_other_tasks(metadata);
  if (auto recognition = with_own_head(nullptr, metadata)) return std::move(*recognition);
  const UltralyticsNotes notes = read_ultralytics_notes(metadata);
  const int64_t classes = std::ssize(notes.names);
  const int points = notes.keypoint_count * notes.columns_per_keypoint;
  const Shape shape = outputs.size() == 1 ? outputs[0].shape.value_or(Shape{}) : Shape{};
  if (!notes.exist || classes == 0 || shape.size() != 3) {
    return unrecognised("without its graph, only the metadata of Ultralytics would do");
  }
  const bool is_chosen = !notes.task.empty() && shape[2] == 6 + points;
  const bool is_planar = !is_chosen && shape[1] == 4 + classes + points;
  const bool is_yolov5 = notes.task.empty() && points == 0 && shape[2] == 5 + classes;
  if (!is_chosen && !is_planar && !is_yolov5) {
    return unrecognised(
        fmt::format("its output {} does not fit its metadata", format_shape(shape)));
  }

  const Column probability{{.value = 0.5, .activation = ScoreActivation::sigmoid}};
  const Table table{.outputs = {0},
                    .layout = is_planar ? FieldLayout::channels_first : FieldLayout::rows,
                    .columns = std::vector(shape[is_planar ? 1 : 2], probability)};
  Graph ports;
  ports.add_output({outputs[0].name, ports.add_input({}, {})});
  Sketch sketch(ports, {"an export by Ultralytics", is_yolov5   ? "yolov5"
                                                    : is_chosen ? "yolov10"
                                                                : "yolov8"});
  sketch.boxes({&table, 0, 4}, is_chosen ? "corners" : "center-size-linear");
  sketch.draft.set("head.boxes", "units", toml_string("pixels"), guessed("TFLite has \"input\""));
  if (is_yolov5) sketch.objectness({&table, 4, 1});
  sketch.scores({&table, is_yolov5 ? 5 : 4, is_chosen ? 1 : static_cast<int>(classes)});
  if (is_chosen) sketch.locate("class_ids", {&table, 5, 1});
  if (points > 0) sketch.keypoints({&table, table.width() - points}, notes.columns_per_keypoint);
  if (notes.size) {
    sketch.draft.set("input", "width", std::to_string(notes.size->width),
                     read_from("its metadata"));
    sketch.draft.set("input", "height", std::to_string(notes.size->height),
                     read_from("its metadata"));
  }
  return complete(nullptr, metadata, std::move(sketch));
}

Recognition recognize(const std::filesystem::path& folder) {
  return {"MTCNN", "", draft_cascade_in(folder)};
}

}  // namespace boxwright::recognition
