#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ssd_math.h"

// The vector loops of SSD. Each gives the same bits on every target.
namespace boxwright::ssd {

/// No vector holds more floats than this.
inline constexpr int64_t kMostLanes = 16;

/// Room for every score of an image and kMostLanes more.
struct Selected {
  float* scores;
  /// prior * classes + class
  int32_t* positions;
};

/// Collects the entries of `scores` [priors, classes] that exceed their class's floor, and returns
/// how many there are.
int64_t select_scores(const float* scores, int64_t priors, std::span<const float> floors,
                      Selected selected);

/// Likewise for the Softmax of each prior's logits, in no particular order.
int64_t select_softmax(const float* logits, int64_t priors, std::span<const float> floors,
                       Selected selected);

/// The boxes that NMS has kept so far.
class KeptBoxes {
 public:
  void add(const Corners& box);

  /// Whether overlap() with any of them is above `threshold`, which is not negative.
  bool overlaps(const Corners& box, float threshold) const;

 private:
  /// For each kMostLanes boxes their x1, then y1, x2 and y2. Zeros fill the last block.
  std::vector<float> blocks_;
  int64_t count_ = 0;
};

}  // namespace boxwright::ssd
