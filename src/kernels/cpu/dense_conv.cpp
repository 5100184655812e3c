#include "kernels/cpu/dense_conv.h"

#include <algorithm>
#include <span>

#include "core/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense_conv.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxwright::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int64_t kWidestPanel = kHas32Registers ? 4 : 2;

/// As many pixels as leave registers for the weights, up to 8: each needs a pointer.
constexpr int64_t tile_pixels(int64_t vectors) {
  return std::min<int64_t>(8, (kHas32Registers ? 24 : 12) / vectors);
}

/// The sum for one output, as `rows` x `runs` stretches of `length` products. Weight positions
/// count in taps times input channels.
struct Reduction {
  int64_t rows;
  int64_t runs;
  int64_t length;
  int64_t input_row_step;
  int64_t input_run_step;
  int64_t input_step;
  int64_t first_weight;
  int64_t weight_row_step;
};

Reduction reduction_for(const Window2d& window, const Source& in, int64_t channels, Range y_taps,
                        Range x_taps) {
  Reduction sum{.rows = x_taps.size() > 0 ? y_taps.size() : 0,
                .runs = x_taps.size(),
                .length = channels,
                .input_row_step = window.y.dilation * in.row_stride,
                .input_run_step = window.x.dilation * in.pixel_stride,
                .input_step = in.channel_stride,
                .first_weight = (y_taps.begin * window.x.kernel + x_taps.begin) * channels,
                .weight_row_step = window.x.kernel * channels};
  if (sum.input_run_step == channels * in.channel_stride) {
    sum.length *= sum.runs;
    sum.runs = 1;
  }
  return sum;
}

/// Pixels that share a Reduction. They may come from several rows; the last one is repeated to fill
/// the final tile.
struct PixelGroup {
  int64_t count = 0;
  const float* inputs[kDenseGroup];
  float* outputs[kDenseGroup];
};

template <class D, int64_t kVectors>
HWY_NOINLINE void multiply_panel(const float* panel, Range channels, const Reduction& sum,
                                 const PixelGroup& group, const Elementwise* activation) {
  constexpr D d;
  constexpr int64_t kPixels = tile_pixels(kVectors);
  constexpr int64_t kWidth = kVectors * kLanes<D>;
  static_assert(kDenseGroup % kPixels == 0);

  for (int64_t first = 0; first < group.count; first += kPixels) {
    const float* inputs[kPixels];
    hn::Vec<D> tile[kPixels * kVectors];
    BOXWRIGHT_UNROLL
    for (int64_t p = 0; p < kPixels; ++p) {
      inputs[p] = group.inputs[first + p];
      BOXWRIGHT_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        tile[p * kVectors + v] = hn::Load(d, panel + v * kLanes<D>);
      }
    }

    for (int64_t row = 0; row < sum.rows; ++row) {
      const float* weights = panel + (1 + sum.first_weight + row * sum.weight_row_step) * kWidth;
      int64_t run = 0;
      do {
        int64_t offset = row * sum.input_row_step + run * sum.input_run_step;
        const float* const end = weights + sum.length * kWidth;
        do {
          hn::Vec<D> w[kVectors];
          BOXWRIGHT_UNROLL
          for (int64_t v = 0; v < kVectors; ++v) w[v] = hn::Load(d, weights + v * kLanes<D>);
          BOXWRIGHT_UNROLL
          for (int64_t p = 0; p < kPixels; ++p) {
            const auto x = hn::Set(d, inputs[p][offset]);
            BOXWRIGHT_UNROLL
            for (int64_t v = 0; v < kVectors; ++v) {
              tile[p * kVectors + v] = hn::MulAdd(x, w[v], tile[p * kVectors + v]);
            }
          }
          weights += kWidth;
          offset += sum.input_step;
          make_opaque(offset);
        } while (weights != end);
      } while (++run < sum.runs);
    }

    activate_tile(d, activation, tile);
    constexpr int64_t kLast = kWidth - kLanes<D>;
    BOXWRIGHT_UNROLL
    for (int64_t p = 0; p < kPixels; ++p) {
      float* out = group.outputs[first + p] + channels.begin;
      BOXWRIGHT_UNROLL
      for (int64_t v = 0; v + 1 < kVectors; ++v) {
        hn::StoreU(tile[p * kVectors + v], d, out + v * kLanes<D>);
      }
      if (HWY_LIKELY(channels.size() == kWidth)) {
        hn::StoreU(tile[(p + 1) * kVectors - 1], d, out + kLast);
      } else {
        store_first(d, tile[(p + 1) * kVectors - 1], out + kLast, channels.size() - kLast);
      }
    }
  }
}

auto panel_kernel(int64_t lanes, int64_t vectors) {
  if (lanes != kLanes<Full>) return &multiply_panel<Narrow, 1>;
  switch (vectors) {
    case 1: return &multiply_panel<Full, 1>;
    case 2: return &multiply_panel<Full, 2>;
    case 3: return &multiply_panel<Full, 3>;
    default: return &multiply_panel<Full, kWidestPanel>;
  }
}

void convolve_bands(const DenseWeights& weights, std::span<const DenseWeights::Panel> panels,
                    const Window2d& window, const Source& in, const Target& out,
                    const SplitEpilogue& epilogue, const Band& rows, const Band& columns) {
  const Reduction sum = reduction_for(window, in, weights.input_channels, rows.taps, columns.taps);
  const auto* packed = static_cast<const float*>(weights.packed.data());
  const Range channels{panels.front().channels.begin, panels.back().channels.end};
  // A window wholly in the padding reads nothing, and must not point outside either.
  const int64_t input_step = sum.rows > 0 ? window.x.stride * in.pixel_stride : 0;

  int64_t y = rows.outputs.begin;
  int64_t x = columns.outputs.begin;
  while (y < rows.outputs.end) {
    const int64_t first_y = y;
    Range stretches[kDenseGroup];
    int64_t stretch_count = 0;
    PixelGroup group;
    while (group.count < kDenseGroup && y < rows.outputs.end) {
      const int64_t length = std::min(kDenseGroup - group.count, columns.outputs.end - x);
      const float* input = sum.rows == 0 ? in.data
                                         : in.at(window.y.position(y, rows.taps.begin),
                                                 window.x.position(x, columns.taps.begin));
      float* output = out.at(y, x);
      for (int64_t i = 0; i < length; ++i) {
        group.inputs[group.count + i] = input + i * input_step;
        group.outputs[group.count + i] = output + i * out.pixel_stride;
      }
      group.count += length;
      stretches[stretch_count++] = {x, x + length};
      x += length;
      if (x == columns.outputs.end) {
        x = columns.outputs.begin;
        ++y;
      }
    }
    std::fill(group.inputs + group.count, std::end(group.inputs), group.inputs[group.count - 1]);
    std::fill(group.outputs + group.count, std::end(group.outputs), group.outputs[group.count - 1]);

    for (const DenseWeights::Panel& panel : panels) {
      panel_kernel(weights.lanes, panel.vectors)(packed + panel.offset, panel.channels, sum, group,
                                                 epilogue.in_registers);
    }
    for (int64_t i = 0; i < stretch_count && !epilogue.in_cache.empty(); ++i) {
      apply_epilogue(epilogue.in_cache, out, first_y + i, stretches[i], channels);
    }
  }
}

}  // namespace

void dense_conv(const DenseWeights& weights, const Window2d& window, const Source& in,
                const Target& out, Epilogue epilogue, const Rect& cells) {
  // Every pixel passes over one block of panels, which stays in the second-level cache meanwhile.
  constexpr int64_t kBlockFloats = 64 << 10;
  std::span<const DenseWeights::Panel> rest = weights.panels;
  const size_t block = std::max<size_t>(1, rest.size() * kBlockFloats / weights.packed.size());
  while (!rest.empty()) {
    const auto panels = rest.first(std::min(block, rest.size()));
    rest = rest.subspan(panels.size());
    window.y.for_each_band(cells.y, [&](const Band& rows) {
      window.x.for_each_band(cells.x, [&](const Band& columns) {
        convolve_bands(weights, panels, window, in, out, split_epilogue(epilogue), rows, columns);
      });
    });
  }
}

/// Chooses the vector width and the panels, leaving their offsets unset.
void choose_panels(int64_t outputs, DenseWeights& weights) {
  weights.lanes = kLanes<Full>;
  if (outputs <= kLanes<Narrow>) weights.lanes = kLanes<Narrow>;
  for (int64_t first = 0; first < outputs;) {
    // A panel of one vector does a load per multiply, so avoid leaving one over.
    const int64_t left = ceil_divide(outputs - first, weights.lanes);
    const int64_t vectors = left == kWidestPanel + 1 ? 3 : std::min(left, kWidestPanel);
    const int64_t end = std::min(outputs, first + vectors * weights.lanes);
    weights.panels.push_back({{first, end}, vectors, 0});
    first = end;
  }
}

}  // namespace boxwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::cpu {

HWY_EXPORT(dense_conv);
HWY_EXPORT(choose_panels);

DenseWeights pack_dense(const FilterView& filter, const float* bias) {
  DenseWeights weights{.input_channels = filter.inputs};
  HWY_DYNAMIC_DISPATCH(choose_panels)(filter.outputs, weights);
  const int64_t depth = 1 + filter.taps * filter.inputs;
  weights.packed = make_zeros(DataType::float32, {round_up(filter.outputs, weights.lanes), depth});

  for (DenseWeights::Panel& panel : weights.panels) {
    panel.offset = panel.channels.begin * depth;
    const int64_t width = panel.vectors * weights.lanes;
    float* to = weights.packed.values<float>().data() + panel.offset;
    if (bias != nullptr) std::copy(bias + panel.channels.begin, bias + panel.channels.end, to);
    for (int64_t input = 0; input < filter.inputs; ++input) {
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        const float* from = filter.data + input * filter.input_stride + tap;
        float* line = to + (1 + tap * filter.inputs + input) * width;
        for (int64_t output = panel.channels.begin; output < panel.channels.end; ++output) {
          *line++ = from[output * filter.output_stride];
        }
      }
    }
  }
  return weights;
}

void dense_conv(const DenseWeights& weights, const Window2d& window, const Source& in,
                const Target& out, Epilogue epilogue, const Rect& cells) {
  HWY_DYNAMIC_DISPATCH(dense_conv)(weights, window, in, out, epilogue, cells);
}

}  // namespace boxwright::cpu
#endif
