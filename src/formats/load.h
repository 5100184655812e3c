#pragma once

#include <filesystem>

#include "graph/model.h"

namespace boxwright {

/// Reads a model, recognising its format from the content. Nodes come out in a runnable order, with
/// types not yet inferred. Errors start with the path.
Model load_model(const std::filesystem::path& path);

}  // namespace boxwright
