#pragma once

#include <filesystem>
#include <string>

#include "boxwright/session.h"
#include "graph/graph.h"
#include "recognize/draft.h"
#include "recognize/stated.h"

// Works out a recipe from a model's structure and metadata. docs/recognition.md says how.
namespace boxwright::recognition {

struct Recognition {
  /// Empty if the head is of no known kind.
  std::string family;
  /// If so, why.
  std::string obstacle;
  Draft draft;

  /// What the user must still do before the draft can run. Empty if nothing.
  std::string shortfall() const;
  /// Names the guesses that could make results wrong. Empty if there are none.
  std::string doubts() const;
};

/// Throws for segmentation and rotated boxes. `file` serves only to find a cascade's other
/// networks.
Recognition recognize(const Graph& graph, const Metadata& metadata,
                      const std::filesystem::path& file);

/// For a network that runs elsewhere, and whose graph is not at hand.
Recognition recognize(std::span<const TensorInfo> outputs, const Metadata& metadata);

/// For a folder, which can only be a cascade.
Recognition recognize(const std::filesystem::path& folder);

}  // namespace boxwright::recognition
