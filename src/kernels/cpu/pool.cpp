#include "kernels/cpu/pool.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxwright::cpu::HWY_NAMESPACE {
namespace {

/// Taps in the input or its padding. In ceil mode a last window can reach past both.
int64_t padded_taps(const WindowAxis& axis, int64_t output) {
  return axis.taps_before(output, axis.input_size + axis.pad_end);
}

template <bool kMax>
void pool_line(Pooling pooling, const Window2d window, int64_t channels, const Source in,
               const Target out, int64_t y, const Band band) {
  const Full d;
  const Range y_taps = window.y.first_band({y, y + 1}).taps;
  const int64_t row_step = window.y.dilation * in.row_stride;
  const int64_t tap_step = window.x.dilation * in.pixel_stride;
  const int64_t count = pooling == Pooling::average_with_padding
                            ? padded_taps(window.y, y) * padded_taps(window.x, band.outputs.begin)
                            : y_taps.size() * band.taps.size();
  const auto divisor = hn::Set(d, static_cast<float>(count));
  const auto start = hn::Set(d, kMax ? -INFINITY : 0);
  const auto combine = [](auto sum, auto x)
                           HWY_ATTR { return kMax ? hn::Max(x, sum) : hn::Add(sum, x); };

  for (int64_t x = band.outputs.begin; x < band.outputs.end; ++x) {
    const float* corner =
        in.at(window.y.position(y, y_taps.begin), window.x.position(x, band.taps.begin));
    float* to = out.at(y, x);
    for_each_vector(channels, [&](int64_t channel, auto load, auto store) HWY_ATTR {
      auto result = start;
      for (int64_t row = 0; row < y_taps.size(); ++row) {
        // A result per row lets the rows overlap in the pipeline, and keeps a large sum accurate.
        const float* first = corner + row * row_step + channel;
        auto of_row = load(first);
        for (int64_t tap = 1; tap < band.taps.size(); ++tap) {
          of_row = combine(of_row, load(first + tap * tap_step));
        }
        result = combine(result, of_row);
      }
      store(kMax ? result : hn::Div(result, divisor), to + channel);
    });
  }
}

}  // namespace

void pool(Pooling pooling, const Window2d& window, int64_t channels, const Source& in,
          const Target& out, const Rect& cells) {
  const auto kernel = pooling == Pooling::max ? &pool_line<true> : &pool_line<false>;
  for (int64_t y = cells.y.begin; y < cells.y.end; ++y) {
    window.x.for_each_band(
        cells.x, [&](const Band& band) { kernel(pooling, window, channels, in, out, y, band); });
  }
}

}  // namespace boxwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::cpu {

HWY_EXPORT(pool);

void pool(Pooling pooling, const Window2d& window, int64_t channels, const Source& in,
          const Target& out, const Rect& cells) {
  HWY_DYNAMIC_DISPATCH(pool)(pooling, window, channels, in, out, cells);
}

}  // namespace boxwright::cpu
#endif
