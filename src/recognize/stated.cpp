#include "recognize/stated.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "core/limits.h"
#include "formats/caffe/notes.h"

namespace boxwright::recognition {
namespace {

constexpr std::string_view kStateIt = "set input.mean and input.divisor in a recipe";

std::optional<DetectorHints::Normalization> transform_param_of(const Metadata& metadata) {
  const caffe::Notes notes = caffe::read_notes(metadata);
  if (notes.has_mean_file) {
    fail("its transform_param has a mean_file, which is not read; {}", kStateIt);
  }
  if (notes.mean.empty() && !notes.scale) return std::nullopt;
  if (notes.mean.size() > 1 && notes.mean.size() != 3) {
    fail("its transform_param has {} mean values, not 1 or 3; {}", notes.mean.size(), kStateIt);
  }
  DetectorHints::Normalization stated{};
  for (size_t i = 0; i < 3 && !notes.mean.empty(); ++i) {
    stated.mean[i] = notes.mean[i % notes.mean.size()];
  }
  stated.divisor.fill(1 / notes.scale.value_or(1));
  return stated;
}

std::string_view text_under(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found != metadata.end() ? found->second : std::string_view();
}

/// Empty unless the text holds exactly this many, each from 1 to `most`.
std::vector<int> whole_numbers_in(std::string_view text, size_t count, int most) {
  std::vector<int> numbers;
  for (size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    int number = 0;
    at = std::from_chars(text.data() + at, text.data() + text.size(), number).ptr - text.data();
    if (number < 1 || number > most || numbers.size() == count) return {};
    numbers.push_back(number);
  }
  return numbers.size() == count ? numbers : std::vector<int>{};
}

/// The strings of a Python list, or those that are a dictionary's values: {0: 'cat', 1: "it's"}
std::vector<std::string> python_strings_in(std::string_view text) {
  limits::kTextFileBytes.check(text.size(), "the list of names");
  std::vector<std::string> strings;
  for (size_t at = 0; (at = text.find_first_of("'\"", at)) != std::string_view::npos;) {
    const char quote = text[at++];
    std::string string;
    for (; at < text.size() && text[at] != quote; ++at) {
      const bool is_escape = text[at] == '\\' && at + 1 < text.size() &&
                             (text[at + 1] == quote || text[at + 1] == '\\');
      string += text[is_escape ? ++at : at];
    }
    if (at++ == text.size()) return {};
    if (!text.substr(at).starts_with(':')) strings.push_back(std::move(string));
  }
  return strings;
}

[[noreturn]] void refuse_task(std::string_view task) {
  fail(ErrorKind::unsupported,
       "this is a {} export, which is not supported; export a model that was trained for detection "
       "or pose",
       task);
}

}  // namespace

std::optional<DetectorHints::Normalization> stated_normalization(const Metadata& metadata) {
  auto stated = DetectorHints::from_metadata(metadata).normalization;
  if (!stated) stated = transform_param_of(metadata);
  for (size_t i = 0; stated && i < 3; ++i) {
    const float mean = stated->mean[i];
    const float divisor = stated->divisor[i];
    if (!std::isfinite(mean) || !std::isnormal(divisor) || divisor < 0) {
      fail("it says to subtract {} from pixels and divide by {}; {}", mean, divisor, kStateIt);
    }
  }
  return stated;
}

UltralyticsNotes read_ultralytics_notes(const Metadata& metadata) {
  UltralyticsNotes notes{.exist = metadata.contains("names") && metadata.contains("stride"),
                         .names = python_strings_in(text_under(metadata, "names")),
                         .task = std::string(text_under(metadata, "task")),
                         .end_to_end = text_under(metadata, "end2end") == "True"};
  if (const auto sides = whole_numbers_in(text_under(metadata, "imgsz"), 2, 1 << 14);
      !sides.empty()) {
    notes.size = {sides[1], sides[0]};
  }
  if (const auto stride = whole_numbers_in(text_under(metadata, "stride"), 1, 1024);
      !stride.empty()) {
    notes.stride = stride[0];
  }
  if (const auto shape = whole_numbers_in(text_under(metadata, "kpt_shape"), 2, 1024);
      !shape.empty()) {
    notes.keypoint_count = shape[0];
    notes.columns_per_keypoint = shape[1];
  }
  return notes;
}

void refuse_other_tasks(const Metadata& metadata) {
  if (text_under(metadata, "task") == "segment") refuse_segmentation();
  if (text_under(metadata, "task") == "obb") refuse_rotated_boxes();
}

void refuse_segmentation() { refuse_task("segmentation"); }

void refuse_rotated_boxes() { refuse_task("rotated-box"); }

}  // namespace boxwright::recognition
