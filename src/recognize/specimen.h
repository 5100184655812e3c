#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "recipe/recipe.h"

namespace boxwright::recognition {

/// An input other than the image.
struct OtherInput {
  std::string name;
  /// What a recipe should feed it, as TOML. Empty if that is unknown.
  std::string feed;
  /// Whether the graph shows what it is for.
  bool is_certain = false;
};

/// A copy of a network in which every shape is known, so that its elements can be traced. It shares
/// the weights, and never runs.
struct Specimen {
  Graph graph;
  InputLayout layout = InputLayout::nchw;
  ImageSize size;
  /// Whether the model takes other sizes too.
  bool is_size_open = false;
  bool takes_bytes = false;
  bool has_nms = false;
  std::vector<OtherInput> other_inputs;

  bool has_operator(std::string_view op_type) const;
};

/// At the size that the model fixes, or else the first that fits of `preferred` and some usual
/// ones. Throws if there is none, or no single image input.
Specimen make_specimen(const Graph& graph, std::optional<ImageSize> preferred);

/// At this size, whatever the model declares. Absent if that does not fit.
std::optional<Specimen> specimen_at(const Graph& graph, ImageSize size);

}  // namespace boxwright::recognition
