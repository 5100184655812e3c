#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "boxwright/detector.h"
#include "formats/hints.h"

// What a model's metadata states about it.
namespace boxwright::recognition {

using Metadata = std::map<std::string, std::string>;

/// By a TFLite file's metadata, or a prototxt's transform_param. Throws if it cannot be used.
std::optional<DetectorHints::Normalization> stated_normalization(const Metadata& metadata);

/// What Ultralytics and YOLOv5 write into their exports.
struct UltralyticsNotes {
  /// Whether there are any. The input is then RGB from 0 to 1.
  bool exist = false;
  std::vector<std::string> names;
  std::string task;
  std::optional<ImageSize> size;
  int stride = 0;
  /// Whether the model needs no NMS.
  bool end_to_end = false;
  int keypoint_count = 0;
  int columns_per_keypoint = 0;
};

/// What is malformed counts as absent.
UltralyticsNotes read_ultralytics_notes(const Metadata& metadata);

/// Throws if the metadata names segmentation or rotated boxes as the task. Mask weights or an angle
/// would pass for more classes.
void refuse_other_tasks(const Metadata& metadata);
[[noreturn]] void refuse_segmentation();
[[noreturn]] void refuse_rotated_boxes();

}  // namespace boxwright::recognition
