#include "cli/coco_ids.h"

#include <algorithm>

#include "cli/terminal.h"
#include "core/error.h"
#include "evaluate/categories.h"
#include "recipe/labels.h"

namespace boxwright::cli {
namespace {

std::string as_json(const coco::Id& id) { return id.is_quoted ? json_string(id.text) : id.text; }

/// COCO's own "000000000139.jpg" has the id 139.
std::string id_from_stem(const std::string& stem) {
  constexpr size_t kMostDigits = 18;
  if (stem.empty() || stem.find_first_not_of("0123456789") != std::string::npos) {
    return json_string(stem);
  }
  const std::string digits = stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1));
  return digits.size() <= kMostDigits ? digits : json_string(stem);
}

/// How many of their last components two paths share.
int shared_ending(std::filesystem::path one, std::filesystem::path other) {
  int count = 0;
  for (; one.has_filename() && one.filename() == other.filename(); ++count) {
    one = one.parent_path();
    other = other.parent_path();
  }
  return count;
}

}  // namespace

CocoIds::CocoIds(std::vector<std::string> labels, const std::filesystem::path& annotations)
    : labels_(std::move(labels)), annotations_(annotations) {
  if (annotations.empty()) return;
  coco::Dataset dataset = coco::read_dataset(annotations);
  categories_ = std::move(dataset.categories);
  for (coco::ImageEntry& image : dataset.images) {
    std::ranges::replace(image.file_name, '\\', '/');
    images_.emplace(std::filesystem::path(image.file_name).filename(), image);
  }
}

std::string CocoIds::image_id(const Record& record) const {
  if (annotations_.empty()) {
    return id_from_stem(record.source.name.stem().native() + record.frame_suffix());
  }
  if (record.frame) fail("{} lists images, and this is a video", annotations_);
  const auto path = std::filesystem::absolute(record.source.path).lexically_normal();
  std::vector<const coco::Id*> closest;
  std::pair<int, bool> best;
  for (auto [entry, last] = images_.equal_range(path.filename()); entry != last; ++entry) {
    const std::filesystem::path listed = entry->second.file_name;
    const int shared = shared_ending(path, listed);
    const std::pair merit{shared, shared == std::distance(listed.begin(), listed.end())};
    if (merit > best) closest.clear();
    if (merit >= best) closest.push_back(&entry->second.id);
    best = std::max(best, merit);
  }
  if (closest.size() != 1) {
    fail("{} lists {} of this name", annotations_, closest.empty() ? "no image" : "several images");
  }
  return as_json(*closest[0]);
}

std::optional<std::string> CocoIds::category_id(int64_t class_id, const std::string& label) {
  if (annotations_.empty()) return std::to_string(coco_category_id(labels_, class_id));
  const auto [known, is_new] = category_ids_.try_emplace(label);
  if (!is_new) return known->second;
  if (const auto match = coco::match_categories({&label, 1}, categories_)[0]) {
    known->second = as_json(categories_[*match].id);
  } else {
    print_warning(fmt::format("{} has no category \"{}\", so those boxes are left out",
                              annotations_, printable(label)));
  }
  return known->second;
}

}  // namespace boxwright::cli
