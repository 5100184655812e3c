#pragma once

#include <span>
#include <vector>

#include "heads/objects.h"

namespace boxwright {

/// Finite boxes in a k-d tree, from which those that overlap a given box can be taken without
/// looking at the distant ones. Unlike a grid, it copes with any mix of sizes and shapes.
class BoxTree {
 public:
  struct Entry {
    Box box;
    /// Boxes of different groups never overlap.
    int group = 0;
    int id = 0;
  };

  BoxTree(std::vector<Entry> entries, bool plus_one);

  /// Removes the boxes whose IoU with `query` is above `iou`, and appends their ids to `taken`.
  /// The query's own entry is removed too, unreported, unless it has no area and so matches
  /// nothing.
  void take_overlapping(const Entry& query, float iou, std::vector<int>& taken);

 private:
  struct Node {
    Box bounds;
    int first_group = 0;
    int last_group = 0;
    /// How many of its boxes are left. A leaf keeps them at the front of its range.
    int remaining = 0;
    /// Where a leaf's range starts.
    int first_entry = 0;
    /// The first child follows its parent. 0 in a leaf.
    int second_child = 0;
  };

  void build(std::span<Entry> entries);
  int take_from(int node_index, const Entry& query, float iou, std::vector<int>& taken);
  float area(const Box& box) const;
  float shared_area(const Box& a, const Box& b) const;

  std::vector<Entry> entries_;
  std::vector<Node> nodes_;
  float extra_;
};

}  // namespace boxwright
