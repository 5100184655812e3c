#include "kernels/cpu/depthwise_conv.h"

#include "core/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise_conv.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxwright::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kFloatsPerCacheLine = 16;
constexpr int64_t kCachedFloats = 128 << 10;

/// Neighbouring outputs of one row that use the same taps.
struct Line {
  const float* input;  // The first output's first tap.
  float* output;
  int64_t length;
  int64_t channels;
  int64_t tap_rows;
  int64_t tap_columns;
  int64_t input_row_step;
  int64_t input_tap_step;
  int64_t input_pixel_step;
  int64_t output_pixel_step;
  const float* packed;
  int64_t taps;
  int64_t first_tap;
  int64_t kernel_width;
  const Elementwise* activation;
  bool is_streamed;  // Whether the map is too large for the second-level cache.
};

/// The shape of a kernel row, where it is fixed at compile time. Neighbouring outputs then share
/// each input that they load.
struct RowShape {
  int64_t width = 0;
  int64_t stride = 0;
};
constexpr RowShape kAnyRow;

/// One vector of channels of `kPixels` outputs.
template <class D, RowShape kRow, int64_t kPixels, bool kPartial>
HWY_INLINE void depthwise_tile(const Line& line, int64_t x, int64_t channel) {
  constexpr D d;
  const int64_t lanes_left = line.channels - channel;
  const auto load = [&](const float* from) HWY_ATTR {
    return kPartial ? load_first(d, from, lanes_left) : hn::LoadU(d, from);
  };
  const float* weights = line.packed + channel * (1 + line.taps);
  hn::Vec<D> tile[kPixels];
  BOXWRIGHT_UNROLL
  for (auto& sum : tile) sum = hn::Load(d, weights);
  weights += (1 + line.first_tap) * kLanes<D>;

  for (int64_t row = 0; row < line.tap_rows; ++row, weights += line.kernel_width * kLanes<D>) {
    const float* input =
        line.input + x * line.input_pixel_step + row * line.input_row_step + channel;
    if constexpr (kRow.width > 0) {
      hn::Vec<D> w[kRow.width];
      BOXWRIGHT_UNROLL
      for (int64_t tap = 0; tap < kRow.width; ++tap)
        w[tap] = hn::Load(d, weights + tap * kLanes<D>);
      BOXWRIGHT_UNROLL
      for (int64_t i = 0; i < (kPixels - 1) * kRow.stride + kRow.width; ++i) {
        const auto value = load(input);
        input += line.input_tap_step;
        make_opaque(input);
        BOXWRIGHT_UNROLL
        for (int64_t p = 0; p < kPixels; ++p) {
          const int64_t tap = i - p * kRow.stride;
          if (tap >= 0 && tap < kRow.width) tile[p] = hn::MulAdd(value, w[tap], tile[p]);
        }
      }
    } else {
      for (int64_t tap = 0; tap < line.tap_columns; ++tap) {
        const auto w = hn::Load(d, weights + tap * kLanes<D>);
        const float* first = input + tap * line.input_tap_step;
        BOXWRIGHT_UNROLL
        for (int64_t p = 0; p < kPixels; ++p) {
          tile[p] = hn::MulAdd(load(first + p * line.input_pixel_step), w, tile[p]);
        }
      }
    }
  }

  activate_tile(d, line.activation, tile);
  float* to = line.output + x * line.output_pixel_step + channel;
  BOXWRIGHT_UNROLL
  for (int64_t p = 0; p < kPixels; ++p, to += line.output_pixel_step) {
    make_opaque(to);
    if constexpr (kPartial) {
      store_first(d, tile[p], to, lanes_left);
    } else {
      hn::StoreU(tile[p], d, to);
    }
  }
}

/// Asks for what the tile after next will miss in the cache: its outputs, and the input rows that
/// the row above did not read. Tiles stride through memory, which the hardware predicts badly.
template <RowShape kRow, int64_t kPixels>
HWY_INLINE void prefetch_ahead(const Line& line, int64_t x, int64_t channel) {
  const int64_t ahead = x + 2 * kPixels;
  BOXWRIGHT_UNROLL
  for (int64_t p = 0; p < kPixels; ++p) {
    prefetch(line.output, (ahead + p) * line.output_pixel_step + channel);
  }
  for (int64_t row = line.tap_rows - kRow.stride; row < line.tap_rows; ++row) {
    int64_t offset = row * line.input_row_step + ahead * line.input_pixel_step + channel;
    BOXWRIGHT_UNROLL
    for (int64_t i = 0; i < kPixels * kRow.stride; ++i, offset += line.input_tap_step) {
      make_opaque(offset);
      prefetch(line.input, offset);
    }
  }
}

/// Outputs [begin, end) of the line, a whole number of tiles.
template <class D, RowShape kRow, int64_t kPixels>
HWY_NOINLINE void depthwise_tiles(const Line& shared, int64_t begin, int64_t end) {
  const Line line = shared;  // Vector stores may alias anything but a local.
  for (int64_t x = begin; x < end; x += kPixels) {
    int64_t channel = 0;
    for (; channel + kLanes<D> <= line.channels; channel += kLanes<D>) {
      if (line.is_streamed && channel % kFloatsPerCacheLine == 0)
        prefetch_ahead<kRow, kPixels>(line, x, channel);
      depthwise_tile<D, kRow, kPixels, false>(line, x, channel);
    }
    if (channel < line.channels) depthwise_tile<D, kAnyRow, kPixels, true>(line, x, channel);
  }
}

template <class D, RowShape kRow>
void depthwise_line(const Line& line) {
  // What is left after whole tiles is covered by one that overlaps them.
  const int64_t end = line.length;
  int64_t done = end / 8 * 8;
  if (done > 0) depthwise_tiles<D, kRow, 8>(line, 0, done);
  if (end - done > 4) {
    depthwise_tiles<D, kRow, 4>(line, done, done + 4);
    done += 4;
  }
  if (end - done > 1 && end >= 4) {
    depthwise_tiles<D, kRow, 4>(line, end - 4, end);
  } else if (done < end) {
    depthwise_tiles<D, kAnyRow, 1>(line, done, end);
  }
}

template <class D>
auto line_kernel(const WindowAxis& axis, int64_t taps) {
  if (axis.dilation == 1) {
    if (taps == 3 && axis.stride == 1) return &depthwise_line<D, RowShape{3, 1}>;
    if (taps == 3 && axis.stride == 2) return &depthwise_line<D, RowShape{3, 2}>;
    if (taps == 5 && axis.stride == 1) return &depthwise_line<D, RowShape{5, 1}>;
  }
  return &depthwise_line<D, kAnyRow>;
}

}  // namespace

void depthwise_conv(const DepthwiseWeights& weights, const Window2d& window, const Source& in,
                    const Target& out, Epilogue epilogue, const Rect& cells) {
  const SplitEpilogue split = split_epilogue(epilogue);
  Line line{.channels = weights.channels,
            .input_row_step = window.y.dilation * in.row_stride,
            .input_tap_step = window.x.dilation * in.pixel_stride,
            .input_pixel_step = window.x.stride * in.pixel_stride,
            .output_pixel_step = out.pixel_stride,
            .packed = static_cast<const float*>(weights.packed.data()),
            .taps = window.y.kernel * window.x.kernel,
            .kernel_width = window.x.kernel,
            .activation = split.in_registers,
            .is_streamed = window.y.input_size * std::abs(in.row_stride) > kCachedFloats};

  auto* kernel_for = &line_kernel<Full>;
  if (weights.lanes != kLanes<Full>) kernel_for = &line_kernel<Narrow>;

  for (int64_t y = cells.y.begin; y < cells.y.end; ++y) {
    const Range y_taps = window.y.first_band({y, y + 1}).taps;
    window.x.for_each_band(cells.x, [&](const Band& band) {
      const int64_t x = band.outputs.begin;
      line.tap_columns = band.taps.size();
      line.tap_rows = line.tap_columns > 0 ? y_taps.size() : 0;
      line.first_tap = line.tap_rows > 0 ? y_taps.begin * window.x.kernel + band.taps.begin : 0;
      line.input = line.tap_rows > 0 ? in.at(window.y.position(y, y_taps.begin),
                                             window.x.position(x, band.taps.begin))
                                     : in.data;
      line.output = out.at(y, x);
      line.length = band.outputs.size();
      kernel_for(window.x, line.tap_columns)(line);
    });
    apply_epilogue(split.in_cache, out, y, cells.x, {0, weights.channels});
  }
}

/// Narrow vectors where they fit exactly, or where full ones would be half empty.
int64_t depthwise_lanes(int64_t channels) {
  if (channels < kLanes<Narrow> || channels % kLanes<Full> == kLanes<Narrow>) return kLanes<Narrow>;
  return kLanes<Full>;
}

}  // namespace boxwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::cpu {

HWY_EXPORT(depthwise_conv);
HWY_EXPORT(depthwise_lanes);

DepthwiseWeights pack_depthwise(const float* filter, int64_t channels, int64_t taps,
                                const float* bias) {
  const int64_t lanes = HWY_DYNAMIC_DISPATCH(depthwise_lanes)(channels);
  Tensor packed = make_zeros(DataType::float32, {ceil_divide(channels, lanes), 1 + taps, lanes});
  const auto values = packed.values<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    float* to = &values[channel / lanes * (1 + taps) * lanes + channel % lanes];
    if (bias != nullptr) *to = bias[channel];
    for (int64_t tap = 0; tap < taps; ++tap) to[(1 + tap) * lanes] = filter[channel * taps + tap];
  }
  return {channels, lanes, std::move(packed)};
}

void depthwise_conv(const DepthwiseWeights& weights, const Window2d& window, const Source& in,
                    const Target& out, Epilogue epilogue, const Rect& cells) {
  HWY_DYNAMIC_DISPATCH(depthwise_conv)(weights, window, in, out, epilogue, cells);
}

}  // namespace boxwright::cpu
#endif
