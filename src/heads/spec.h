#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// A head as plain data. docs/recipes.md defines each field, and the recipe parser checks its range.

namespace boxwright {

/// One of a network's outputs, by name or position.
using OutputRef = std::variant<std::string, int>;

/// Part of an output's last axis.
struct ColumnRange {
  int first = 0;
  /// One past the last. Absent means the end of the axis.
  std::optional<int> end;
};

/// Where a quantity is found: a table with a row per anchor.
struct Field {
  /// Their rows follow one another.
  std::vector<OutputRef> outputs;
  ColumnRange columns;
};

struct AnchorLevel {
  int stride = 0;
  int per_cell = 1;
  /// The side of each of a cell's anchors, in pixels. Empty means the stride.
  std::vector<float> sizes;
};

/// Anchors run over levels, then rows, columns and the anchors of a cell.
struct AnchorSpec {
  /// Empty if the network's boxes are not relative to anchors.
  std::vector<AnchorLevel> levels;
  /// Where an anchor sits within its cell, in strides.
  float offset = 0.5F;
  /// Limits centres and sizes to the network's input.
  bool clip = false;
};

enum class BoxCoding {
  corners,             ///< x1, y1, x2, y2
  center_size,         ///< x, y, log width, log height
  center_size_linear,  ///< x, y, width, height
};

/// What a coordinate of 1 measures.
enum class BoxUnits { anchor, pixels, input };

struct BoxSpec {
  Field field;
  BoxCoding coding = BoxCoding::corners;
  BoxUnits units = BoxUnits::anchor;
  /// Factors on positions and on sizes.
  std::array<float, 2> variances{1, 1};
};

/// What turns the network's values into probabilities.
enum class ScoreActivation { none, sigmoid, softmax };

struct ScoreSpec {
  Field field;
  ScoreActivation activation = ScoreActivation::none;
  /// The column, counted within the field, that is not a class.
  std::optional<int> background;
  /// Whether an anchor offers every class that passes, rather than only its best.
  bool multi_label = false;
};

/// One column that multiplies every class score.
struct ObjectnessSpec {
  Field field;
  ScoreActivation activation = ScoreActivation::none;
};

/// (x, y) pairs, coded like the position of the box.
struct KeypointSpec {
  Field field;
  int count = 0;
};

struct HeadSpec {
  AnchorSpec anchors;
  BoxSpec boxes;
  ScoreSpec scores;
  std::optional<ObjectnessSpec> objectness;
  std::optional<KeypointSpec> keypoints;
};

}  // namespace boxwright
