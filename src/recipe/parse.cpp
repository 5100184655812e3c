#include <climits>

#include "core/error.h"
#include "recipe/parse_cascade.h"
#include "recipe/recipe.h"
#include "recipe/toml_value.h"

namespace boxwright {
namespace {

/// Bounds sizes, strides and counts, so that products of a few of them cannot overflow.
constexpr int kLargest = 1 << 20;
constexpr double kSmallest = 1e-6;

void read_flag(const TomlValue& table, std::string_view key, bool& flag) {
  if (const auto value = table.find(key)) flag = value->flag();
}

/// A key that would have no effect is a mistake.
void refuse_keys(const TomlValue& table, std::initializer_list<std::string_view> keys,
                 std::string_view reason) {
  for (const std::string_view key : keys) {
    if (const auto value = table.find(key)) value->reject(reason);
  }
}

void read_placement(const TomlValue& table, InputSpec& input) {
  input.resize = table.require("resize").choice<ResizeMode>({{"stretch", ResizeMode::stretch},
                                                             {"letterbox", ResizeMode::letterbox},
                                                             {"none", ResizeMode::none},
                                                             {"pyramid", ResizeMode::pyramid}});
  if (input.resize == ResizeMode::stretch) {
    refuse_keys(table, {"align", "back_scale", "pad_value"}, "has no effect on a stretch");
  }
  if (input.resize == ResizeMode::none) {
    refuse_keys(table, {"width", "height"}, "has no effect when resize is \"none\"");
  }
  if (table.find("width") || table.find("height")) {
    input.size = {table.require("width").integer(1, kLargest),
                  table.require("height").integer(1, kLargest)};
  }
  if (const auto value = table.find("interpolation")) {
    input.interpolation = value->choice<Interpolation>(
        {{"linear", Interpolation::linear}, {"area", Interpolation::area}});
  }
  if (const auto value = table.find("align")) {
    input.align = value->choice<Alignment>(
        {{"top-left", Alignment::top_left}, {"center", Alignment::center}});
  }
  if (const auto value = table.find("back_scale")) {
    input.back_scale = value->choice<BackScale>(
        {{"per-axis", BackScale::per_axis}, {"uniform", BackScale::uniform}});
  }
  if (const auto value = table.find("multiple")) input.multiple = value->integer(1, 1024);
  if (const auto value = table.find("pad_value")) input.pad_value = value->integer(0, 255);
}

std::array<float, 3> read_per_channel(const TomlValue& value, double least) {
  const std::vector<TomlValue> items = value.one_or_list(3);
  return {items[0].number(least, kLargest), items[1].number(least, kLargest),
          items[2].number(least, kLargest)};
}

InputSpec read_input(const TomlValue& table) {
  table.expect_keys({"resize", "width", "height", "multiple", "interpolation", "align", "pad_value",
                     "back_scale", "channels", "mean", "divisor", "layout"});
  InputSpec input;
  read_placement(table, input);
  input.channels =
      table.require("channels")
          .choice<ChannelOrder>({{"rgb", ChannelOrder::rgb}, {"bgr", ChannelOrder::bgr}});
  if (const auto value = table.find("mean")) input.mean = read_per_channel(*value, -kLargest);
  if (const auto value = table.find("divisor")) input.divisor = read_per_channel(*value, kSmallest);
  if (const auto value = table.find("layout")) {
    input.layout =
        value->choice<InputLayout>({{"nchw", InputLayout::nchw}, {"nhwc", InputLayout::nhwc}});
  }
  return input;
}

AnchorSpec read_anchors(const TomlValue& table) {
  table.expect_keys({"kind", "strides", "min_sizes", "per_cell", "offset", "clip"});
  const bool has_sizes = table.require("kind").choice<bool>({{"grid", false}, {"ssd", true}});
  AnchorSpec anchors;
  for (const TomlValue& stride : table.require("strides").list()) {
    anchors.levels.push_back({stride.integer(1, kLargest)});
  }
  auto level = anchors.levels.begin();
  if (has_sizes) {
    refuse_keys(table, {"per_cell"}, "is for kind \"grid\"; here a cell has one anchor per size");
    for (const TomlValue& sizes : table.require("min_sizes").list(anchors.levels.size())) {
      for (const TomlValue& size : sizes.list()) {
        level->sizes.push_back(size.number(kSmallest, kLargest));
      }
      level->per_cell = static_cast<int>(level->sizes.size());
      ++level;
    }
  } else if (const auto counts = table.find("per_cell")) {
    for (const TomlValue& count : counts->one_or_list(anchors.levels.size())) {
      (level++)->per_cell = count.integer(1, kLargest);
    }
  }
  if (!has_sizes) refuse_keys(table, {"min_sizes"}, "is for kind \"ssd\"");
  if (const auto value = table.find("offset")) anchors.offset = value->number(0, 1);
  read_flag(table, "clip", anchors.clip);
  return anchors;
}

Field read_field(const TomlValue& table) {
  Field field;
  const TomlValue outputs = table.require("output");
  for (const TomlValue& output : outputs.is_list() ? outputs.list() : std::vector{outputs}) {
    field.outputs.push_back(output.is_text() ? OutputRef(output.text())
                                             : OutputRef(output.integer(0, kLargest)));
  }
  if (const auto columns = table.find("columns")) {
    const std::vector<TomlValue> ends = columns->list(2);
    const int first = ends[0].integer(0, kLargest - 1);
    field.columns.first = first;
    if (ends[1].is_text()) {
      ends[1].choice<bool>({{"end", true}});
    } else {
      field.columns.end = ends[1].integer(first + 1, kLargest);
    }
  }
  return field;
}

BoxSpec read_boxes(const TomlValue& table, bool has_anchors) {
  table.expect_keys({"output", "columns", "coding", "units", "variances"});
  BoxSpec boxes{read_field(table)};
  boxes.coding = table.require("coding").choice<BoxCoding>(
      {{"corners", BoxCoding::corners},
       {"center-size", BoxCoding::center_size},
       {"center-size-linear", BoxCoding::center_size_linear}});
  if (const auto value = table.find("units")) {
    boxes.units = value->choice<BoxUnits>(
        {{"anchor", BoxUnits::anchor}, {"pixels", BoxUnits::pixels}, {"input", BoxUnits::input}});
  }
  if (boxes.units == BoxUnits::anchor && !has_anchors) {
    table.reject(R"(needs head.anchors, or else units = "pixels" or "input")");
  }
  if (const auto value = table.find("variances")) {
    const std::vector<TomlValue> items = value->list(2);
    boxes.variances = {items[0].number(kSmallest, kLargest), items[1].number(kSmallest, kLargest)};
  }
  return boxes;
}

ScoreSpec read_scores(const TomlValue& table) {
  table.expect_keys({"output", "columns", "activation", "background", "multi_label"});
  ScoreSpec scores{read_field(table)};
  if (const auto value = table.find("activation")) {
    scores.activation = value->choice<ScoreActivation>({{"none", ScoreActivation::none},
                                                        {"sigmoid", ScoreActivation::sigmoid},
                                                        {"softmax", ScoreActivation::softmax}});
  }
  if (const auto value = table.find("background")) scores.background = value->integer(0, kLargest);
  read_flag(table, "multi_label", scores.multi_label);
  return scores;
}

ObjectnessSpec read_objectness(const TomlValue& table) {
  table.expect_keys({"output", "columns", "activation"});
  ObjectnessSpec objectness{read_field(table)};
  if (const auto value = table.find("activation")) {
    objectness.activation = value->choice<ScoreActivation>(
        {{"none", ScoreActivation::none}, {"sigmoid", ScoreActivation::sigmoid}});
  }
  return objectness;
}

void read_head(const TomlValue& table, Recipe& recipe) {
  table.expect_keys({"anchors", "boxes", "scores", "objectness", "keypoints", "clip"});
  HeadSpec& head = recipe.head;
  if (const auto value = table.find("anchors")) head.anchors = read_anchors(*value);
  head.boxes = read_boxes(table.require("boxes"), !head.anchors.levels.empty());
  head.scores = read_scores(table.require("scores"));
  if (const auto value = table.find("objectness")) head.objectness = read_objectness(*value);
  if (const auto value = table.find("keypoints")) {
    value->expect_keys({"output", "columns", "count"});
    head.keypoints = {read_field(*value), value->require("count").integer(1, kLargest)};
  }
  read_flag(table, "clip", recipe.clip);
}

void read_nms(const TomlValue& table, Recipe& recipe) {
  table.expect_keys({"kind", "conf", "iou", "per_class", "plus_one", "max_candidates", "max_det"});
  if (const auto value = table.find("kind")) {
    recipe.nms.kind =
        value->choice<NmsKind>({{"hard", NmsKind::hard}, {"weighted", NmsKind::weighted}});
  }
  if (const auto value = table.find("conf")) recipe.selection.threshold = value->number(0, 1);
  if (const auto value = table.find("iou")) recipe.nms.iou = value->number(0, 1);
  read_flag(table, "per_class", recipe.nms.per_class);
  read_flag(table, "plus_one", recipe.nms.plus_one);
  if (const auto value = table.find("max_candidates")) {
    recipe.selection.max_candidates = value->integer(1, INT_MAX);
  }
  if (const auto value = table.find("max_det")) recipe.nms.max_det = value->integer(1, INT_MAX);
}

}  // namespace

Recipe parse_recipe(std::string_view toml_text, std::string source) {
  Recipe recipe{.source = std::move(source), .text = std::string(toml_text)};
  with_context(recipe.source, [&] {
    const toml::table document = parse_toml(toml_text);
    const TomlValue root(document);
    // A newer recipe has keys that we do not know, so its version is the news that matters.
    if (const auto version = root.find("version"); version && version->integer(1, INT_MAX) != 1) {
      fail(ErrorKind::unsupported, "this is a version {} recipe; upgrade boxwright to read it",
           version->integer(1, INT_MAX));
    }
    root.expect_keys({"version", "labels", "input", "head", "cascade", "nms"});
    if (!root.find("version")) fail("a recipe starts with `version = 1`");
    if (const auto labels = root.find("labels")) {
      for (const TomlValue& label : labels->list()) recipe.labels.push_back(label.text());
    }
    recipe.input = read_input(root.require("input"));
    if (root.find("cascade") || recipe.input.resize == ResizeMode::pyramid) {
      read_cascade(root, recipe);
    } else {
      read_head(root.require("head"), recipe);
    }
    if (const auto nms = root.find("nms")) read_nms(*nms, recipe);
  });
  return recipe;
}

}  // namespace boxwright
