#pragma once

#include <climits>

#include "heads/objects.h"

namespace boxwright {

enum class NmsKind {
  hard,      ///< Suppressed boxes vanish.
  weighted,  ///< They are averaged by score into the box that suppresses them, as in BlazeFace.
};

struct NmsSpec {
  NmsKind kind = NmsKind::hard;
  /// A box that overlaps a better one by more than this is suppressed.
  float iou = 0.45F;
  /// Whether only boxes of the same class suppress each other.
  bool per_class = false;
  /// Whether a box is x2 - x1 + 1 wide.
  bool plus_one = false;
  int max_det = INT_MAX;
};

/// Greedy non-maximum suppression. The result is best first, with ties in the order given. A box
/// whose score or coordinates are not finite is dropped.
Objects suppress(const Objects& objects, const NmsSpec& spec);

}  // namespace boxwright
