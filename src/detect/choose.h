#pragma once

#include <filesystem>
#include <memory>

#include "detect/model_source.h"
#include "detect/pipeline.h"

namespace boxwright {

/// Finds the model and its recipe, and builds the kind of pipeline that they call for.
std::unique_ptr<Pipeline> choose_pipeline(const std::filesystem::path& model,
                                          const DetectorOptions& options,
                                          std::optional<ForeignRunner> runner = {});

}  // namespace boxwright
