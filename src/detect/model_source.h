#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "detect/network.h"
#include "graph/model.h"

namespace boxwright {

/// A detector's model on its way to becoming a network. A pipeline may look at the graph and edit
/// it before it calls open().
class ModelSource {
 public:
  ModelSource(std::filesystem::path path, int threads)
      : path_(std::move(path)), threads_(threads) {}

  const std::filesystem::path& path() const { return path_; }

  /// Loaded on first use, as load_model() leaves it: no type is inferred, no operator checked.
  Model& model();

  /// Uses the model up. `outputs` cuts the graph at those tensors; empty keeps its own outputs.
  Network open(std::vector<std::string> outputs = {});

 private:
  std::filesystem::path path_;
  int threads_;
  std::optional<Model> model_;
};

}  // namespace boxwright
