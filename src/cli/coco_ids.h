#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/record.h"
#include "evaluate/dataset.h"

namespace boxwright::cli {

/// What COCO results call an image and a class, as JSON.
class CocoIds {
 public:
  /// Without an annotation file, ids follow COCO's own conventions.
  CocoIds(std::vector<std::string> labels, const std::filesystem::path& annotations);

  /// Throws if the annotation file does not list it.
  std::string image_id(const Record& record) const;

  /// Nothing if the annotation file does not list it, of which it warns once.
  std::optional<std::string> category_id(int64_t class_id, const std::string& label);

 private:
  std::vector<std::string> labels_;
  std::string annotations_;
  /// By the last part of the file's name.
  std::multimap<std::string, coco::ImageEntry> images_;
  std::vector<coco::Category> categories_;
  std::map<std::string, std::optional<std::string>> category_ids_;
};

}  // namespace boxwright::cli
