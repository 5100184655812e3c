#include "heads/nms.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "heads/box_tree.h"

namespace boxwright {
namespace {

template <size_t N>
bool all_finite(const std::array<float, N>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

/// The mean by score of `value_of(i)` over `members`, or the first one's value if they weigh
/// nothing.
template <class ValueOf>
auto weighted_mean(std::span<const int> members, std::span<const float> scores,
                   const ValueOf& value_of) {
  auto mean = value_of(members.front());
  if (members.size() == 1) return mean;
  for (size_t axis = 0; axis < mean.size(); ++axis) {
    double sum = 0;
    double weight = 0;
    for (const int i : members) {
      if (!all_finite(value_of(i))) continue;
      sum += double{scores[i]} * value_of(i)[axis];
      weight += scores[i];
    }
    if (weight > 0) mean[axis] = static_cast<float>(sum / weight);
  }
  return mean;
}

}  // namespace

Objects suppress(const Objects& objects, const NmsSpec& spec) {
  std::vector<int> order;
  std::vector<BoxTree::Entry> entries;
  for (int i = 0; i < std::ssize(objects.boxes); ++i) {
    if (!std::isfinite(objects.scores[i]) || !all_finite(objects.boxes[i])) continue;
    order.push_back(i);
    entries.push_back({objects.boxes[i], spec.per_class ? objects.class_ids[i] : 0, i});
  }
  std::ranges::sort(order, [&scores = objects.scores](int a, int b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });

  BoxTree remaining(std::move(entries), spec.plus_one);
  std::vector<bool> taken(objects.boxes.size());
  std::vector<int> members;
  Objects kept{.keypoint_count = objects.keypoint_count};
  for (const int best : order) {
    if (std::ssize(kept.boxes) >= spec.max_det) break;
    if (taken[best]) continue;
    members.assign(1, best);
    remaining.take_overlapping(
        {objects.boxes[best], spec.per_class ? objects.class_ids[best] : 0, best}, spec.iou,
        members);
    for (const int i : members) taken[i] = true;

    if (spec.kind == NmsKind::hard) members.resize(1);
    // The tree's order varies with the standard library, and sums depend on their order.
    std::sort(members.begin() + 1, members.end());
    kept.scores.push_back(objects.scores[best]);
    kept.class_ids.push_back(objects.class_ids[best]);
    kept.boxes.push_back(
        weighted_mean(members, objects.scores, [&](int i) { return objects.boxes[i]; }));
    for (int k = 0; k < objects.keypoint_count; ++k) {
      kept.keypoints.push_back(weighted_mean(members, objects.scores, [&](size_t i) {
        return objects.keypoints[i * objects.keypoint_count + k];
      }));
    }
  }
  return kept;
}

}  // namespace boxwright
