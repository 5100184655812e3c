#pragma once

#include <filesystem>
#include <optional>

#include "graph/model.h"

namespace boxwright::onnx {

/// Saves what encode_model() gives, all at once or not at all. A model that came with external
/// data, or that is too large for one file, gets a data file beside it, whose path is returned.
/// The data files that it came from are never touched.
std::optional<std::filesystem::path> write_model(const Model& model,
                                                 const std::filesystem::path& path);

}  // namespace boxwright::onnx
