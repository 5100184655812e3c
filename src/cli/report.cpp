#include "cli/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/terminal.h"

namespace boxwright::cli {
namespace {

std::string format_table(std::string_view source, const Detections& found) {
  std::string text =
      fmt::format("{} ({}x{}): {} detection{}\n", printable(source), found.image_width,
                  found.image_height, found.size(), found.size() == 1 ? "" : "s");
  if (found.size() == 0) return text;
  size_t width = std::string_view("label").size();
  for (const std::string& label : found.labels) width = std::max(width, printable(label).size());
  text += fmt::format("  {:<{}}  confidence {:>8} {:>8} {:>8} {:>8}\n", "label", width, "x1", "y1",
                      "x2", "y2");
  for (size_t i = 0; i < found.size(); ++i) {
    const auto& [x1, y1, x2, y2] = found.xyxy[i];
    text += fmt::format("  {:<{}}  {:10.3f} {:8.1f} {:8.1f} {:8.1f} {:8.1f}\n",
                        printable(found.labels[i]), width, found.confidence[i], x1, y1, x2, y2);
  }
  return text;
}

std::string format_jsonl(std::string_view source, const Detections& found) {
  // With float as its number type, the library prints the shortest text that reads back exactly.
  using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                    uint64_t, float>;
  const auto of_object = [&](const auto& per_keypoint, size_t object) {
    const auto first = per_keypoint.begin() + static_cast<ptrdiff_t>(object) * found.keypoint_count;
    return std::vector(first, first + found.keypoint_count);
  };
  Json detections = Json::array();
  for (size_t i = 0; i < found.size(); ++i) {
    Json& object = detections.emplace_back(Json{{"xyxy", found.xyxy[i]},
                                                {"confidence", found.confidence[i]},
                                                {"class_id", found.class_id[i]},
                                                {"label", found.labels[i]}});
    if (found.keypoint_count > 0) object["keypoints"] = of_object(found.keypoints, i);
    if (!found.keypoint_confidence.empty()) {
      object["keypoint_confidence"] = of_object(found.keypoint_confidence, i);
    }
  }
  const Json line{{"source", source},
                  {"width", found.image_width},
                  {"height", found.image_height},
                  {"detections", std::move(detections)}};
  // A file name need not be valid UTF-8, but JSON must.
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::vector<std::string> report_formats() { return {"table", "jsonl"}; }

std::string format_report(std::string_view format, std::string_view source,
                          const Detections& found) {
  return format == "jsonl" ? format_jsonl(source, found) : format_table(source, found);
}

}  // namespace boxwright::cli
