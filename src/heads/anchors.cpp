#include "heads/anchors.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"

namespace boxwright {

AnchorGrid::AnchorGrid(const AnchorSpec& spec, ImageSize input, std::span<const int64_t> rows)
    : spec_(&spec), input_(input) {
  const std::span levels(spec.levels);
  if (rows.size() == levels.size()) {
    for (size_t i = 0; i < rows.size(); ++i) add_maps(levels.subspan(i, 1), rows[i]);
  } else if (!levels.empty()) {
    add_maps(levels, std::accumulate(rows.begin(), rows.end(), int64_t{0}));
  }
}

void AnchorGrid::add_maps(std::span<const AnchorLevel> levels, int64_t rows) {
  const auto map_of = [&](const AnchorLevel& level, bool rounds_up) {
    const int64_t slack = rounds_up ? level.stride - 1 : 0;
    const int64_t columns = (input_.width + slack) / level.stride;
    const int64_t cells = columns * ((input_.height + slack) / level.stride);
    return Map{columns, checked_multiply(cells, level.per_cell)};
  };
  const auto count = [&](bool rounds_up) {
    int64_t total = 0;
    for (const AnchorLevel& level : levels) {
      total = checked_add(total, map_of(level, rounds_up).anchors);
    }
    return total;
  };

  // Padded convolutions round up and pooling rounds down. These are the largest and the smallest
  // maps possible, so no other maps can have the same count.
  const bool rounds_up = count(true) == rows;
  if (!rounds_up && count(false) != rows) {
    Shape strides;
    for (const AnchorLevel& level : levels) strides.push_back(level.stride);
    fail("strides {} on a {}x{} input make {} anchors, not {}", format_shape(strides), input_.width,
         input_.height, count(true), rows);
  }
  for (const AnchorLevel& level : levels) maps_.push_back(map_of(level, rounds_up));
}

Anchor AnchorGrid::operator[](int64_t index) const {
  if (maps_.empty()) return {};
  size_t i = 0;
  while (index >= maps_[i].anchors) index -= maps_[i++].anchors;
  const AnchorLevel& level = spec_->levels[i];
  const int64_t cell = index / level.per_cell;
  const int64_t row = cell / maps_[i].columns;
  const float x = (cell % maps_[i].columns + spec_->offset) * level.stride;
  const float y = (row + spec_->offset) * level.stride;
  const float size = level.sizes.empty() ? level.stride : level.sizes[index % level.per_cell];
  if (!spec_->clip) return {x, y, size, size};
  const float width = input_.width;
  const float height = input_.height;
  return {std::min(x, width), std::min(y, height), std::min(size, width), std::min(size, height)};
}

}  // namespace boxwright
