#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "heads/spec.h"

namespace boxwright {

/// An anchor and class whose score passed.
struct Candidate {
  int64_t anchor = 0;
  int class_id = 0;
  float score = 0;
};

struct Selection {
  /// Scores must be above this.
  float threshold = 0.25F;
  int max_candidates = 30'000;
  /// The class ids to keep, in ascending order. Empty keeps all.
  std::vector<int> classes;
};

inline float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

/// A value at or below this cannot score above `threshold`. Under softmax, it bounds a logit's lead
/// over any other.
float raw_floor(ScoreActivation activation, float threshold);

/// Applies the score rule to one anchor's class columns. The arguments must outlive it.
class ClassScorer {
 public:
  ClassScorer(const ScoreSpec& spec, int64_t columns, const Selection& selection);

  /// A test without exponentials that never rejects a row that score() would accept.
  bool may_pass(const float* values) const {
    float floor = floor_;
    if (spec_.activation == ScoreActivation::softmax) {
      if (background_ == columns_) return true;
      floor += values[background_];
    }
    for (int64_t column = 0; column < columns_; ++column) {
      if (values[column] >= floor && column != background_) return true;
    }
    return false;
  }

  /// Appends the classes that pass once multiplied by `objectness`.
  void score(int64_t anchor, const float* values, float objectness,
             std::vector<Candidate>& candidates) const;

 private:
  const ScoreSpec& spec_;
  const Selection& selection_;
  int64_t columns_;
  /// Past the last column if there is none.
  int64_t background_;
  float floor_;
};

}  // namespace boxwright
