#pragma once

#include <string>
#include <vector>

#include "recognize/specimen.h"
#include "recognize/trace.h"

// The facts about a network's outputs, each seen as a table with a row per candidate box.
namespace boxwright::recognition {

/// The rows that come from one feature map.
struct Level {
  int stride = 0;
  int64_t per_cell = 0;

  bool operator==(const Level&) const = default;
};

/// As found in a table's first row.
struct Column : Origin {
  /// How much it grows from one cell to the next on the right, and below. These are 0 unless the
  /// graph adds the cell's position, that is, decodes.
  double step_x = 0;
  double step_y = 0;

  bool moves() const { return step_x != 0 || step_y != 0; }
  /// A layer's result with at most a scale, a shift and a Relu.
  bool is_plain() const;
  bool is_probability() const;
};

struct Table {
  /// Positions among the graph's outputs: one, or one per level.
  std::vector<size_t> outputs;
  FieldLayout layout = FieldLayout::rows;
  /// Whether the outputs are feature maps, whose channels may hold several anchors' columns.
  bool is_map = false;
  /// Empty unless the rows are every cell of some maps, in reading order.
  std::vector<Level> levels;
  AnchorOrder order = AnchorOrder::by_cell;
  std::vector<Column> columns;

  int width() const { return static_cast<int>(columns.size()); }
  bool is_plain() const;
  bool is_probability() const;
  /// The widths of the runs of columns that share a layer and an activation.
  std::vector<int> runs() const;
  /// Whether every level has this many anchors in a cell.
  bool has_per_cell(int64_t count) const;
  /// Whether the levels have these, in turn.
  bool has_per_cell(std::initializer_list<int64_t> counts) const;
  /// Maps, read as holding this many anchors' columns one after another.
  Table among_anchors(int count) const;
};

/// Outputs that differ only in their level make one table, whose strides ascend. Throws if an
/// output's shape is unknown.
std::vector<Table> gather_tables(const Specimen& specimen);

}  // namespace boxwright::recognition
