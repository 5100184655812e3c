#pragma once

#include <filesystem>

#include "formats/part.h"
#include "graph/model.h"

namespace boxwright {

/// Reads a model, recognising its format from the content. Nodes come out in a runnable order, but
/// their types may not be inferred yet. Errors start with the path.
Model load_model(const std::filesystem::path& path, const ModelPart& part = {});

}  // namespace boxwright
