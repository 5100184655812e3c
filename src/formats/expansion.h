#pragma once

#include <cstddef>
#include <cstdint>

#include "core/limits.h"

namespace boxwright {

/// Counts the memory that a graph takes as it is built. A small file can refer to one of its parts
/// any number of times, so its own size is no bound.
class ExpansionMeter {
 public:
  /// Call before allocating. Throws once the total exceeds the limit on a model.
  void charge(size_t bytes) {
    total_ += bytes;
    if (total_ > limit_) limits::kModelFileBytes.check(total_, "the expanded graph");
  }

 private:
  uint64_t total_ = 0;
  uint64_t limit_ = limits::kModelFileBytes.value();
};

}  // namespace boxwright
