#include "recipe/parse_head.h"

#include "recipe/keys.h"

namespace boxwright {
namespace {

OutputRef read_output(const TomlValue& value) {
  return value.is_text() ? OutputRef(value.text()) : OutputRef(value.integer(0, kLargest));
}

std::vector<OutputRef> read_outputs(const TomlValue& value) {
  std::vector<OutputRef> outputs;
  for (const TomlValue& output : value.is_list() ? value.list() : std::vector{value}) {
    outputs.push_back(read_output(output));
  }
  return outputs;
}

FieldLayout read_layout(const TomlValue& value) {
  return value.choice<FieldLayout>({{"rows", FieldLayout::rows},
                                    {"channels-first", FieldLayout::channels_first},
                                    {"channels-last", FieldLayout::channels_last},
                                    {"flat", FieldLayout::flat}});
}

/// `head` supplies the output and the layout that `table` leaves out.
Field read_field(const TomlValue& table, const TomlValue& head) {
  const auto giver = [&](std::string_view key) {
    return table.find(key) || !head.find(key) ? table : head;
  };
  Field field{read_outputs(giver("output").require("output"))};
  if (const auto layout = giver("layout").find("layout")) field.layout = read_layout(*layout);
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

BoxUnits read_units(const TomlValue& table, BoxUnits otherwise, const AnchorSpec& anchors) {
  const auto value = table.find("units");
  const BoxUnits units = !value ? otherwise
                                : value->choice<BoxUnits>({{"anchor", BoxUnits::anchor},
                                                           {"cell", BoxUnits::cell},
                                                           {"pixels", BoxUnits::pixels},
                                                           {"input", BoxUnits::input}});
  if ((units == BoxUnits::anchor || units == BoxUnits::cell) && anchors.levels.empty()) {
    table.reject(R"(needs head.anchors, or else units = "pixels" or "input")");
  }
  return units;
}

ScoreActivation read_lone_activation(const TomlValue& value) {
  return value.choice<ScoreActivation>(
      {{"none", ScoreActivation::none}, {"sigmoid", ScoreActivation::sigmoid}});
}

BoxSpec read_boxes(const TomlValue& table, const TomlValue& head, const AnchorSpec& anchors) {
  table.expect_keys({"output", "columns", "layout", "coding", "units", "variances", "bins",
                     "y_first", "scale_xy", "limit"});
  BoxSpec boxes{read_field(table, head)};
  boxes.coding = table.require("coding").choice<BoxCoding>(
      {{"corners", BoxCoding::corners},
       {"distances", BoxCoding::distances},
       {"center-size", BoxCoding::center_size},
       {"center-size-linear", BoxCoding::center_size_linear},
       {"yolov3", BoxCoding::yolov3},
       {"yolov5", BoxCoding::yolov5},
       {"fastestdet", BoxCoding::fastestdet}});
  if (boxes.coding >= BoxCoding::yolov3) {
    refuse_keys(table, {"units", "variances"}, "has no effect on this coding");
    if (anchors.levels.empty()) table.reject("needs head.anchors for this coding");
  }
  if (boxes.coding != BoxCoding::yolov3)
    refuse_keys(table, {"scale_xy"}, "is for coding \"yolov3\"");
  if (boxes.coding != BoxCoding::distances)
    refuse_keys(table, {"bins"}, "is for coding \"distances\"");

  boxes.units = read_units(table, BoxUnits::anchor, anchors);
  if (const auto value = table.find("variances")) {
    const std::vector<TomlValue> items = value->list(2);
    boxes.variances = {items[0].number(kSmallest, kLargest), items[1].number(kSmallest, kLargest)};
  }
  if (const auto value = table.find("bins")) boxes.bins = value->integer(1, 1024);
  read_flag(table, "y_first", boxes.y_first);
  if (const auto value = table.find("scale_xy")) {
    for (const TomlValue& scale : value->one_or_list(anchors.levels.size())) {
      boxes.scale_xy.push_back(scale.number(kSmallest, kLargest));
    }
  }
  if (const auto value = table.find("limit")) {
    boxes.limit = value->choice<BoxLimit>(
        {{"none", BoxLimit::none}, {"positive", BoxLimit::positive}, {"input", BoxLimit::input}});
  }
  return boxes;
}

ScoreSpec read_scores(const TomlValue& table, const TomlValue& head) {
  table.expect_keys({"output", "columns", "layout", "activation", "background", "multi_label"});
  ScoreSpec scores{read_field(table, head)};
  if (const auto value = table.find("activation")) {
    scores.activation = value->choice<ScoreActivation>({{"none", ScoreActivation::none},
                                                        {"sigmoid", ScoreActivation::sigmoid},
                                                        {"softmax", ScoreActivation::softmax}});
    if (head.find("class_ids")) read_lone_activation(*value);
  }
  if (head.find("class_ids")) {
    refuse_keys(table, {"background", "multi_label"}, "has no effect beside head.class_ids");
  }
  if (const auto value = table.find("background")) {
    scores.background = value->is_text() ? value->choice<int>({{"last", kLastColumn}})
                                         : value->integer(0, kLargest);
  }
  read_flag(table, "multi_label", scores.multi_label);
  return scores;
}

ObjectnessSpec read_objectness(const TomlValue& table, const TomlValue& head) {
  table.expect_keys({"output", "columns", "layout", "activation", "weight"});
  if (!head.find("scores")) table.reject("needs head.scores; a lone column is itself the scores");
  ObjectnessSpec objectness{read_field(table, head)};
  if (const auto value = table.find("activation"))
    objectness.activation = read_lone_activation(*value);
  if (const auto value = table.find("weight")) objectness.weight = value->number(0.01, 0.99);
  return objectness;
}

KeypointSpec read_keypoints(const TomlValue& table, const TomlValue& head, const HeadSpec& spec) {
  table.expect_keys(
      {"output", "columns", "layout", "count", "units", "scale", "shift", "confidence"});
  KeypointSpec keypoints{.field = read_field(table, head),
                         .count = table.require("count").integer(1, kLargest),
                         .units = read_units(table, spec.boxes.units, spec.anchors),
                         .scale = spec.boxes.variances[0]};
  if (spec.anchors.levels.empty()) refuse_keys(table, {"shift"}, "needs head.anchors");
  if (const auto value = table.find("scale")) keypoints.scale = value->number(kSmallest, kLargest);
  if (const auto value = table.find("shift")) keypoints.shift = value->number(-kLargest, kLargest);
  if (const auto value = table.find("confidence")) {
    keypoints.confidence = value->choice<ScoreActivation>(
        {{"probability", ScoreActivation::none}, {"logit", ScoreActivation::sigmoid}});
  }
  return keypoints;
}

ClassIdSpec read_class_ids(const TomlValue& table, const TomlValue& head) {
  table.expect_keys({"output", "columns", "layout", "background"});
  ClassIdSpec ids{read_field(table, head)};
  if (const auto value = table.find("background")) ids.background = value->integer(0, kLargest);
  return ids;
}

}  // namespace

void read_head(const TomlValue& table, Recipe& recipe) {
  table.expect_keys({"output", "layout", "anchors", "boxes", "scores", "objectness", "keypoints",
                     "class_ids", "count", "clip", "truncate"});
  // Checked even if every piece has its own.
  if (const auto value = table.find("output")) read_outputs(*value);
  if (const auto value = table.find("layout")) read_layout(*value);
  HeadSpec& head = recipe.head;
  if (const auto value = table.find("anchors")) head.anchors = read_anchors(*value);
  head.boxes = read_boxes(table.require("boxes"), table, head.anchors);
  // Only a network that has chosen its boxes can do without scores, and those have no anchors.
  if (table.find("scores") || table.find("anchors"))
    head.scores = read_scores(table.require("scores"), table);
  if (const auto value = table.find("objectness")) head.objectness = read_objectness(*value, table);
  if (const auto value = table.find("keypoints"))
    head.keypoints = read_keypoints(*value, table, head);
  if (const auto value = table.find("class_ids")) head.class_ids = read_class_ids(*value, table);
  if (const auto value = table.find("count")) {
    value->expect_keys({"output"});
    head.count = read_output(value->require("output"));
  }
  read_flag(table, "clip", recipe.clip);
  read_flag(table, "truncate", recipe.truncate);
}

}  // namespace boxwright
