#pragma once

#include <string_view>

#include "formats/hints.h"

namespace boxwright::tflite {

/// The normalization and labels in a TFLITE_METADATA buffer. Label files are in a zip archive at
/// the end of `file`.
DetectorHints read_metadata(std::string_view buffer, std::string_view file);

}  // namespace boxwright::tflite
