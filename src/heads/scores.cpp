#include "heads/scores.h"

#include <algorithm>

namespace boxwright {

float raw_floor(ScoreActivation activation, float threshold) {
  if (activation == ScoreActivation::none) return threshold;
  // The margin covers rounding in the activation, whose result has the last word.
  const double lowered = threshold * (1 - 1e-5);
  return static_cast<float>(std::log(lowered / (1 - lowered)));
}

ClassScorer::ClassScorer(const ScoreSpec& spec, int64_t columns, const Selection& selection)
    : spec_(spec),
      selection_(selection),
      columns_(columns),
      background_(spec.background ? *spec.background : columns),
      floor_(raw_floor(spec.activation, selection.threshold)) {}

void ClassScorer::score(int64_t anchor, const float* values, float objectness,
                        std::vector<Candidate>& candidates) const {
  float largest = 0;
  float total = 0;
  if (spec_.activation == ScoreActivation::softmax) {
    largest = *std::max_element(values, values + columns_);
    for (int64_t i = 0; i < columns_; ++i) total += std::exp(values[i] - largest);
  }

  const auto offer = [&](int64_t column) {
    float score = values[column];
    if (spec_.activation == ScoreActivation::sigmoid) score = sigmoid(score);
    if (spec_.activation == ScoreActivation::softmax) score = std::exp(score - largest) / total;
    score *= objectness;
    const auto class_id = static_cast<int>(column > background_ ? column - 1 : column);
    if (score > selection_.threshold && std::isfinite(score) &&
        (selection_.classes.empty() || std::ranges::binary_search(selection_.classes, class_id))) {
      candidates.push_back({anchor, class_id, score});
    }
  };

  int64_t best = -1;
  for (int64_t column = 0; column < columns_; ++column) {
    if (column == background_ || std::isnan(values[column])) continue;
    if (spec_.multi_label) {
      offer(column);
    } else if (best < 0 || values[column] > values[best]) {
      best = column;
    }
  }
  if (best >= 0) offer(best);
}

}  // namespace boxwright
