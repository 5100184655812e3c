#pragma once

#include <span>

#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/feature_map.h"

namespace boxwright::cpu {

/// result = op(result, operand). The operand is shaped like the output and has any strides: a
/// residual, or with zeros a per-channel slope or a scalar.
struct Stage {
  Elementwise op;
  Source operand;
};

/// Elementwise work that a convolution does on its results before they leave the first-level cache.
using Epilogue = std::span<const Stage>;

struct SplitEpilogue {
  /// A leading clamp or leaky ReLU, which is cheap enough to inline in every tile. May be null.
  const Elementwise* in_registers;
  Epilogue in_cache;
};

inline SplitEpilogue split_epilogue(Epilogue stages) {
  if (!stages.empty() &&
      (stages[0].op.function == Function::clamp || stages[0].op.function == Function::leaky_relu)) {
    return {&stages[0].op, stages.subspan(1)};
  }
  return {nullptr, stages};
}

/// Applies the stages in place to some channels of part of a row.
inline void apply_epilogue(Epilogue stages, const Target& out, int64_t y, Range x, Range channels) {
  float* first = out.at(y, x.begin, channels.begin);
  for (const auto& [op, operand] : stages) {
    Matrix<const float> second;
    if (op.is_binary()) {
      second = {operand.at(y, x.begin, channels.begin), operand.pixel_stride,
                operand.channel_stride};
    }
    elementwise(op, x.size(), channels.size(), {first, out.pixel_stride}, {first, out.pixel_stride},
                second);
  }
}

}  // namespace boxwright::cpu
