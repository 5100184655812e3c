#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boxwright {

class TomlValue;

/// Fills the place of an id that a list does not use.
inline constexpr std::string_view kUnusedLabel = "???";

/// A list of names, or the name of a well-known list.
std::vector<std::string> read_labels(const TomlValue& value);

/// "couch" for "sofa": what COCO calls a class that Darknet and Pascal VOC name otherwise. Any
/// other label stays.
std::string_view coco_name_of(std::string_view label);

/// COCO's own id if `labels` are COCO's classes, with or without its unused ids. For other models,
/// ids count from 1.
int64_t coco_category_id(const std::vector<std::string>& labels, int64_t class_id);

}  // namespace boxwright
