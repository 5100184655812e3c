#include "formats/hints.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace boxwright {
namespace {

using Metadata = std::map<std::string, std::string>;

const std::string kLabelsKey = "boxwright.labels";
const std::string kMeanKey = "boxwright.mean";
const std::string kDivisorKey = "boxwright.divisor";
const std::string kPostProcessPrefix = "boxwright.post_process.";

const std::string& hint_text(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail("the model's metadata lacks \"{}\"", key);
  return found->second;
}

/// Separated by spaces.
template <size_t Count>
std::array<float, Count> hint_numbers(const Metadata& metadata, const std::string& key) {
  std::string_view text = hint_text(metadata, key);
  std::array<float, Count> numbers{};
  for (float& number : numbers) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || std::isnan(number)) {
      fail("\"{}\" in the model's metadata must be {} number(s)", key, Count);
    }
    text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  }
  return numbers;
}

std::string format_triple(const std::array<float, 3>& numbers) {
  return fmt::format("{} {} {}", numbers[0], numbers[1], numbers[2]);
}

std::string_view without_blanks_after(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

}  // namespace

DetectorHints DetectorHints::from_metadata(const Metadata& metadata) {
  DetectorHints hints;
  if (metadata.contains(kLabelsKey)) hints.labels = split_labels(metadata.at(kLabelsKey));
  if (metadata.contains(kMeanKey)) {
    hints.normalization = {hint_numbers<3>(metadata, kMeanKey),
                           hint_numbers<3>(metadata, kDivisorKey)};
  }
  if (metadata.contains(kPostProcessPrefix + "boxes")) {
    const auto number = [&](const char* name) {
      return hint_numbers<1>(metadata, kPostProcessPrefix + name)[0];
    };
    hints.post_process = {hint_text(metadata, kPostProcessPrefix + "boxes"),
                          hint_text(metadata, kPostProcessPrefix + "scores"),
                          number("conf"),
                          number("iou"),
                          static_cast<int64_t>(std::clamp(number("max_det"), 1.0F, 0x1p30F)),
                          number("per_class") != 0};
  }
  return hints;
}

Metadata DetectorHints::to_metadata() const {
  Metadata metadata;
  for (const std::string& label : labels) metadata[kLabelsKey] += label + "\n";
  if (normalization) {
    metadata[kMeanKey] = format_triple(normalization->mean);
    metadata[kDivisorKey] = format_triple(normalization->divisor);
  }
  if (post_process) {
    metadata[kPostProcessPrefix + "boxes"] = post_process->boxes;
    metadata[kPostProcessPrefix + "scores"] = post_process->scores;
    metadata[kPostProcessPrefix + "conf"] = fmt::format("{}", post_process->conf);
    metadata[kPostProcessPrefix + "iou"] = fmt::format("{}", post_process->iou);
    metadata[kPostProcessPrefix + "max_det"] = std::to_string(post_process->max_det);
    metadata[kPostProcessPrefix + "per_class"] = std::to_string(post_process->per_class ? 1 : 0);
  }
  return metadata;
}

std::vector<std::string> split_labels(std::string_view bytes) {
  limits::kTextFileBytes.check(bytes.size(), "the list of labels");
  const std::string text = with_context("the list of labels", [&] { return decode_text(bytes); });
  // Each label takes memory, even an empty one.
  limits::kTextFileBytes.check(sizeof(std::string) * std::ranges::count(text, '\n'),
                               "the list of labels, once split,");
  std::vector<std::string> labels;
  for (std::string_view rest = without_blanks_after(text); !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    labels.emplace_back(without_blanks_after(line));
  }
  // A blank line holds a class's place, unless there is one after every label.
  bool is_double_spaced = labels.size() > 3;
  for (size_t i = 0; i < labels.size(); ++i) is_double_spaced &= labels[i].empty() == (i % 2 == 1);
  if (is_double_spaced) std::erase(labels, "");
  return labels;
}

}  // namespace boxwright
