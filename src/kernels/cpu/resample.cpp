#include "kernels/cpu/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resample.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxwright::cpu::HWY_NAMESPACE {

void resample(std::span<const Blend> rows, std::span<const Blend> columns, int64_t channels,
              const Source& in, const Target& out, const Rect& cells) {
  const auto mix = [](auto low, auto high, float fraction) HWY_ATTR {
    const Full d;
    return hn::MulAdd(high, hn::Set(d, fraction), hn::Mul(low, hn::Set(d, 1 - fraction)));
  };
  for (int64_t y = cells.y.begin; y < cells.y.end; ++y) {
    const Blend row = rows[y];
    for (int64_t x = cells.x.begin; x < cells.x.end; ++x) {
      const Blend column = columns[x];
      const float* top_left = in.at(row.low, column.low);
      float* to = out.at(y, x);
      if (row.fraction == 0 && column.fraction == 0) {
        for_each_vector(channels, [&](int64_t c, auto load, auto store)
                                      HWY_ATTR { store(load(top_left + c), to + c); });
        continue;
      }
      const float* top_right = in.at(row.low, column.high);
      const float* bottom_left = in.at(row.high, column.low);
      const float* bottom_right = in.at(row.high, column.high);
      for_each_vector(channels, [&](int64_t c, auto load, auto store) HWY_ATTR {
        const auto top = mix(load(top_left + c), load(top_right + c), column.fraction);
        const auto bottom = mix(load(bottom_left + c), load(bottom_right + c), column.fraction);
        store(mix(top, bottom, row.fraction), to + c);
      });
    }
  }
}

}  // namespace boxwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::cpu {

HWY_EXPORT(resample);

void resample(std::span<const Blend> rows, std::span<const Blend> columns, int64_t channels,
              const Source& in, const Target& out, const Rect& cells) {
  HWY_DYNAMIC_DISPATCH(resample)(rows, columns, channels, in, out, cells);
}

}  // namespace boxwright::cpu
#endif
