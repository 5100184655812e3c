#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boxwright/detector.h"
#include "heads/spec.h"

namespace boxwright {

/// In pixels of the network's input.
struct Anchor {
  float x = 0;
  float y = 0;
  float width = 1;
  float height = 1;
};

/// The anchors for one input size. Each is computed when asked for, since few ever are.
class AnchorGrid {
 public:
  /// `rows` is the network's count of predictions: one number, or one per level. It tells whether
  /// the network rounds its feature maps up or down. Throws if it fits neither. `spec` must outlive
  /// the grid.
  AnchorGrid(const AnchorSpec& spec, ImageSize input, std::span<const int64_t> rows);

  ImageSize input() const { return input_; }

  /// Without levels, every anchor is the origin.
  Anchor operator[](int64_t index) const;

 private:
  struct Map {
    int64_t columns = 0;
    int64_t anchors = 0;
  };

  /// Appends the maps of `levels`, which together must have `rows` anchors.
  void add_maps(std::span<const AnchorLevel> levels, int64_t rows);

  const AnchorSpec* spec_;
  ImageSize input_;
  std::vector<Map> maps_;
};

}  // namespace boxwright
