#pragma once

#include <string_view>

#include "graph/model.h"

namespace boxwright::tflite {

/// Reads the content of a float TFLite file, which must be aligned to 8 bytes. Every tensor keeps
/// its name and its NHWC layout.
Model read_model(std::string_view content);

}  // namespace boxwright::tflite
