#pragma once

#include <cstdint>
#include <span>

#include "boxwright/image.h"

namespace boxwright {

/// The orientation, 1 to 8, in EXIF data. As in image viewers, a missing or damaged tag means 1:
/// upright already.
int exif_orientation(std::span<const uint8_t> exif);

/// How an orientation reads the stored picture: from which corner, and whether down its columns.
struct Turn {
  bool transposed;
  bool from_right;
  bool from_bottom;
};
Turn turn_of(int orientation);

Image turn_upright(Image stored, int orientation);

}  // namespace boxwright
