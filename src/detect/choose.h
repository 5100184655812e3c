#pragma once

#include <filesystem>
#include <memory>

#include "detect/model_source.h"
#include "detect/pipeline.h"

namespace boxwright {

struct ChosenPipeline {
  std::unique_ptr<const Pipeline> pipeline;
  /// How it fits an image to its network. A cascade has none: it looks at every scale.
  std::optional<InputSpec> input;
};

/// Finds the model and its recipe, and builds the kind of pipeline that they call for.
ChosenPipeline choose_pipeline(const std::filesystem::path& model, const DetectorOptions& options,
                               std::optional<ForeignRunner> runner = {});

}  // namespace boxwright
