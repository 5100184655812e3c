#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "boxwright/detections.h"

namespace boxwright::cli {

/// The values that --format takes.
std::vector<std::string> report_formats();

/// One image's results as text, ending in a newline.
std::string format_report(std::string_view format, std::string_view source,
                          const Detections& found);

}  // namespace boxwright::cli
