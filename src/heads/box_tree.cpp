#include "heads/box_tree.h"

#include <algorithm>

namespace boxwright {

BoxTree::BoxTree(std::vector<Entry> entries, bool plus_one)
    : entries_(std::move(entries)), extra_(plus_one ? 1 : 0) {
  if (!entries_.empty()) build(entries_);
}

void BoxTree::build(std::span<Entry> entries) {
  Entry low = entries.front();
  Entry high = low;
  for (const Entry& entry : entries) {
    low.group = std::min(low.group, entry.group);
    high.group = std::max(high.group, entry.group);
    for (int i = 0; i < 4; ++i) {
      low.box[i] = std::min(low.box[i], entry.box[i]);
      high.box[i] = std::max(high.box[i], entry.box[i]);
    }
  }
  const size_t index = nodes_.size();
  nodes_.push_back({.bounds = {low.box[0], low.box[1], high.box[2], high.box[3]},
                    .first_group = low.group,
                    .last_group = high.group,
                    .remaining = static_cast<int>(entries.size()),
                    .first_entry = static_cast<int>(entries.data() - entries_.data())});
  constexpr size_t kLeafSize = 32;
  if (entries.size() <= kLeafSize) return;

  // Groups part first, then the coordinate that varies most.
  int axis = 0;
  for (int i = 1; i < 4; ++i) {
    if (high.box[i] - low.box[i] > high.box[axis] - low.box[axis]) axis = i;
  }
  const size_t half = entries.size() / 2;
  std::ranges::nth_element(entries, entries.begin() + half, [axis](const Entry& a, const Entry& b) {
    return a.group != b.group ? a.group < b.group : a.box[axis] < b.box[axis];
  });
  build(entries.first(half));
  nodes_[index].second_child = static_cast<int>(nodes_.size());
  build(entries.subspan(half));
}

void BoxTree::take_overlapping(const Entry& query, float iou, std::vector<int>& taken) {
  if (!nodes_.empty()) take_from(0, query, iou, taken);
}

int BoxTree::take_from(int node_index, const Entry& query, float iou, std::vector<int>& taken) {
  Node& node = nodes_[node_index];
  if (node.remaining == 0 || query.group < node.first_group || query.group > node.last_group ||
      !(shared_area(node.bounds, query.box) > 0)) {
    return 0;
  }
  const int before = node.remaining;
  if (node.second_child != 0) {
    node.remaining -= take_from(node_index + 1, query, iou, taken);
    node.remaining -= take_from(node.second_child, query, iou, taken);
    return before - node.remaining;
  }

  const float query_area = area(query.box);
  Entry* leaf = &entries_[node.first_entry];
  for (int i = before - 1; i >= 0; --i) {
    if (leaf[i].id != query.id) {
      const float shared = shared_area(leaf[i].box, query.box);
      const float overlap = shared / (query_area + area(leaf[i].box) - shared);
      if (!(overlap > iou) || leaf[i].group != query.group) continue;
      taken.push_back(leaf[i].id);
    }
    leaf[i] = leaf[--node.remaining];
  }
  return before - node.remaining;
}

float BoxTree::area(const Box& box) const {
  return (box[2] - box[0] + extra_) * (box[3] - box[1] + extra_);
}

float BoxTree::shared_area(const Box& a, const Box& b) const {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]) + extra_;
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]) + extra_;
  return std::max(width, 0.F) * std::max(height, 0.F);
}

}  // namespace boxwright
