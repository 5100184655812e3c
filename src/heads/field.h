#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "boxwright/tensor.h"
#include "heads/spec.h"

namespace boxwright {

/// A Field, tied to the outputs of one network. The last axis of an output holds the columns, and
/// all the others together the rows.
class BoundField {
 public:
  /// `role` names the field in errors. Throws if the network lacks one of its outputs.
  BoundField(std::string role, const Field& field, std::span<const std::string> output_names);

  /// What the field holds, given the shapes of all outputs. Anything may be kUnknownDim.
  struct Extent {
    std::vector<int64_t> rows_per_output;
    int64_t rows = 0;
    int64_t columns = kUnknownDim;
  };
  Extent measure(std::span<const Shape> shapes) const;

  /// `boxes (output "loc" [1, 4420, 4])`
  std::string describe(std::span<const Shape> shapes) const;

  // The rest reads float32 outputs whose shapes passed measure().

  int64_t columns(std::span<const Tensor> outputs) const;

  const float* row(std::span<const Tensor> outputs, int64_t index) const;

  /// Calls `visit(index, values)` for every row.
  template <class Visit>
  void for_each_row(std::span<const Tensor> outputs, const Visit& visit) const {
    int64_t index = 0;
    for (const size_t position : positions_) {
      const auto values = outputs[position].values<float>();
      const int64_t width = outputs[position].shape().back();
      for (size_t at = columns_.first; at < values.size(); at += width) visit(index++, &values[at]);
    }
  }

 private:
  int64_t columns_of(int64_t width) const { return columns_.end.value_or(width) - columns_.first; }

  std::string role_;
  std::vector<size_t> positions_;
  std::vector<std::string> names_;
  ColumnRange columns_;
};

}  // namespace boxwright
