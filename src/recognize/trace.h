#pragma once

#include <cstdint>

#include "graph/graph.h"
#include "heads/spec.h"

// Follows one element of a tensor back to the layer that predicted it. What it finds does not
// depend on how an exporter spelled the reshaping and the arithmetic in between.
namespace boxwright::recognition {

/// A place in a feature map. All zero for a dense layer.
struct Cell {
  int64_t map_width = 0;
  int64_t map_height = 0;
  int64_t x = 0;
  int64_t y = 0;

  bool operator==(const Cell&) const = default;
};

/// What an element can meet on its way from the layer, as bits.
enum Step : unsigned {
  kRectified = 1,    ///< Relu
  kExponential = 2,  ///< Exp
  kSummed = 4,       ///< ReduceSum
  kRotated = 8,      ///< Sin or Cos
  kSelected = 16,    ///< Its row was chosen by the data, as after NMS or TopK.
  kUnknown = 32,     ///< An operator that cannot be followed
};

struct Origin {
  /// The last convolution or dense layer. Null for constants, indices and pixels.
  const Node* layer = nullptr;
  Cell cell;
  /// The element's value if every layer gives its bias, and every activation 1/2.
  double value = 0;
  /// The last one.
  ScoreActivation activation = ScoreActivation::none;
  unsigned steps = 0;

  bool met(unsigned any_of) const { return (steps & any_of) != 0; }
};

struct Assumptions {
  /// Which row the data chooses, wherever it chooses one.
  int64_t chosen_row = 0;
  /// Every element of the graph's inputs.
  double pixel = 0;
};

/// `index` is row-major. The graph must be inferred and folded. Takes bounded time.
Origin trace(const Value& value, int64_t index, const Assumptions& assumptions = {});

}  // namespace boxwright::recognition
