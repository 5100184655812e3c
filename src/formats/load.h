#pragma once

#include <filesystem>

#include "graph/model.h"

namespace boxwright {

/// Reads a model, recognising its format from the content. Nodes come out in a runnable order, with
/// the types that the file declares: none is inferred yet. Errors start with the path.
Model load_model(const std::filesystem::path& path);

}  // namespace boxwright
