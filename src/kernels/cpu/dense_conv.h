#pragma once

#include <vector>

#include "boxwright/tensor.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/window.h"

namespace boxwright::cpu {

/// A filter in the order in which the current SIMD target reads it.
struct DenseWeights {
  /// The output channels that one register tile computes: their biases, then their weights by
  /// kernel row, kernel column and input channel, each padded to whole vectors.
  struct Panel {
    Range channels;
    int64_t vectors;
    int64_t offset;
  };

  int64_t input_channels = 0;
  int64_t lanes = 0;
  std::vector<Panel> panels;
  Tensor packed;
};

/// A filter of outputs x inputs x taps, at any strides.
struct FilterView {
  const float* data;
  int64_t outputs;
  int64_t inputs;
  int64_t taps;
  int64_t output_stride;
  int64_t input_stride;
};

/// `bias` may be null.
DenseWeights pack_dense(const FilterView& filter, const float* bias);

/// Any convolution of one group: pointwise, strided, dilated, or a matrix product. The input may
/// have any channel stride, so a first layer reads planar pixels where they are.
void dense_conv(const DenseWeights& weights, const Window2d& window, const Source& in,
                const Target& out, Epilogue epilogue, const Rect& cells);

/// Pixels that dense_conv computes together. A row is best split at multiples of this.
inline constexpr int64_t kDenseGroup = 24;

}  // namespace boxwright::cpu
