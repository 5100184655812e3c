// A task takes one cache line's worth of channels of one image. It packs their four planes so that
// a cell is one line, works out where samples fall with vectors across boxes, and then samples with
// vectors across channels. Where packing would cost more than it saves, it goes point by point.
#include "kernels/cpu/border_align.h"

#include <algorithm>

#include "core/shape.h"
#include "kernels/border_sample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/border_align.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.

#include "kernels/cpu/border_align_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxwright::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileBoxes = 16;
constexpr int kCorners = 4;

/// One sample of one border, for each box of a tile.
template <class T>
struct alignas(64) SampleTaps {
  T weights[kCorners][kTileBoxes];
  /// Into a packed plane, in elements.
  int32_t offsets[kCorners][kTileBoxes];
};

/// The channels of one task.
template <class T>
struct ChannelBlock {
  const BorderAlign& call;
  int64_t image;
  int64_t first;
  int64_t count;

  ChannelBlock(const BorderAlign& whole, int64_t task)
      : call(whole),
        image(task / ceil_divide(call.channels, kLine<T>)),
        first(task % ceil_divide(call.channels, kLine<T>) * kLine<T>),
        count(std::min(kLine<T>, call.channels - first)) {}

  int64_t plane_offset(int border, int64_t channel = 0) const {
    return image * call.map.strides[0] +
           (border * call.channels + first + channel) * call.map.strides[1];
  }

  /// Into `maxima` or `argmax`.
  int64_t result_offset(const StridedArray& array, int64_t box, int border = 0,
                        int64_t channel = 0) const {
    return image * array.strides[0] + (first + channel) * array.strides[1] +
           box * array.strides[2] + border * array.strides[3];
  }

  T coordinate(int64_t box, int index) const {
    const auto& strides = call.boxes.strides;
    return static_cast<const T*>(
        call.boxes.data)[image * strides[0] + box * strides[1] + index * strides[2]];
  }

  BorderWalk<T> walk(int64_t box, int border) const {
    return {coordinate(box, 0), coordinate(box, 1), coordinate(box, 2), coordinate(box, 3), border,
            call.pool_size};
  }
};

/// A task's channels as lines, and a tile of boxes to sample them with.
template <class T>
class PackedBlock {
  using D = hn::CappedTag<T, kLine<T>>;
  using V = hn::Vec<D>;
  static constexpr int64_t kVectors = kLine<T> / kLanes<D>;

 public:
  static size_t scratch_bytes(const BorderAlign& call) {
    return (call.pool_size + 1) * sizeof(SampleTaps<T>) + kBorders * plane_size(call) * sizeof(T);
  }

  PackedBlock(const ChannelBlock<T>& block, void* scratch)
      : block_(block),
        call_(block.call),
        taps_(static_cast<SampleTaps<T>*>(scratch)),
        planes_(reinterpret_cast<T*>(taps_ + call_.pool_size + 1)) {}

  void forward() {
    for (int border = 0; border < kBorders; ++border) {
      transfer_plane<Transfer::load>(border);
      std::fill_n(plane(border + 1) - kLine<T>, kLine<T>, T{0});
    }
    for (int64_t box = 0; box < call_.box_count; box += kTileBoxes) {
      load_boxes(box);
      for (int border = 0; border < kBorders; ++border) {
        locate_samples(border);
        take_maxima(border);
      }
      transfer_tile<Transfer::store>(box);
    }
  }

  void backward() {
    std::fill(plane(0), plane(kBorders), T{0});
    for (int64_t box = 0; box < call_.box_count; box += kTileBoxes) {
      load_boxes(box);
      transfer_tile<Transfer::load>(box);
      for (int border = 0; border < kBorders; ++border) {
        locate_samples(border);
        spread_gradients(border);
      }
    }
    for (int border = 0; border < kBorders; ++border) transfer_plane<Transfer::store>(border);
  }

 private:
  /// One more line follows the cells. Samples outside the map read zeros there, or add to it.
  static int64_t plane_size(const BorderAlign& call) {
    return (call.height * call.width + 1) * kLine<T>;
  }
  T* plane(int border) const { return planes_ + border * plane_size(call_); }

  template <Transfer kTransfer>
  void transfer_plane(int border) {
    transfer<kTransfer>(call_.map, block_.plane_offset(border), block_.count, call_.height,
                        call_.width, plane(border));
  }

  template <Transfer kTransfer>
  void transfer_tile(int64_t box) {
    transfer<kTransfer>(call_.maxima, block_.result_offset(call_.maxima, box), block_.count,
                        box_count_, kBorders, maxima_);
    if (call_.argmax.data == nullptr) return;
    transfer<kTransfer>(call_.argmax, block_.result_offset(call_.argmax, box), block_.count,
                        box_count_, kBorders, argmax_);
  }

  void load_boxes(int64_t first) {
    box_count_ = std::min(kTileBoxes, call_.box_count - first);
    for (int64_t box = 0; box < box_count_; ++box) {
      for (int i = 0; i < 4; ++i) boxes_[i][box] = block_.coordinate(first + box, i);
    }
  }

  /// As CellPair, with cells scaled to offsets, which T holds exactly.
  struct AxisTaps {
    hn::Mask<D> inside;
    V offsets[2];
    V weights[2];
  };

  static HWY_INLINE AxisTaps locate(V position, V size, V stride) {
    const D d;
    const V one = hn::Set(d, 1);
    const V last = hn::Sub(size, one);
    const V clamped = hn::Min(hn::IfThenElseZero(hn::Gt(position, hn::Zero(d)), position), last);
    const V low = hn::Floor(clamped);
    const V fraction = hn::Sub(clamped, low);
    return {hn::And(hn::Ge(position, hn::Neg(one)), hn::Le(position, size)),
            {hn::Mul(low, stride), hn::Mul(hn::Min(hn::Add(low, one), last), stride)},
            {hn::Sub(one, fraction), fraction}};
  }

  /// As BorderWalk, for every box of the tile.
  void locate_samples(int border) {
    const D d;
    const hn::Rebind<int32_t, D> di;
    const V width = hn::Set(d, static_cast<T>(call_.width));
    const V height = hn::Set(d, static_cast<T>(call_.height));
    const V cell_stride = hn::Set(d, kLine<T>);
    const V row_stride = hn::Mul(width, cell_stride);
    const V spare_line = hn::Mul(height, row_stride);
    const int start = border / 2 * 2;
    const int axis = border % 2;
    SampleTaps<T>* const end = taps_ + call_.pool_size + 1;

    for (int64_t box = 0; box < box_count_; box += kLanes<D>) {
      const auto coordinate = [&](int index) HWY_ATTR { return hn::Load(d, boxes_[index] + box); };
      const V step = hn::Div(hn::Sub(coordinate(2 - start + axis), coordinate(start + axis)),
                             hn::Set(d, static_cast<T>(call_.pool_size)));
      const V dx = axis == 0 ? step : hn::Zero(d);
      const V dy = axis == 0 ? hn::Zero(d) : step;
      V x = coordinate(start);
      V y = coordinate(start + 1);
      for (SampleTaps<T>* taps = taps_; taps != end; ++taps) {
        const AxisTaps row = locate(y, height, row_stride);
        const AxisTaps column = locate(x, width, cell_stride);
        const auto inside = hn::And(row.inside, column.inside);
        BOXWRIGHT_UNROLL
        for (int corner = 0; corner < kCorners; ++corner) {
          const V weight = hn::Mul(row.weights[corner / 2], column.weights[corner % 2]);
          const V offset = hn::IfThenElse(
              inside, hn::Add(row.offsets[corner / 2], column.offsets[corner % 2]), spare_line);
          hn::Store(weight, d, taps->weights[corner] + box);
          if constexpr (std::is_same_v<T, float>) {
            hn::Store(hn::ConvertTo(di, offset), di, taps->offsets[corner] + box);
          } else {
            hn::Store(hn::DemoteTo(di, offset), di, taps->offsets[corner] + box);
          }
        }
        x = hn::Add(x, dx);
        y = hn::Add(y, dy);
      }
    }
  }

  static HWY_INLINE V interpolate(const T* cells, const SampleTaps<T>& taps, int64_t box) {
    const D d;
    const auto term = [&](int corner) HWY_ATTR {
      return hn::Mul(hn::Set(d, taps.weights[corner][box]),
                     hn::Load(d, cells + taps.offsets[corner][box]));
    };
    return hn::Add(hn::Add(hn::Add(term(0), term(1)), term(2)), term(3));
  }

  void take_maxima(int border) {
    const D d;
    const T* cells = plane(border);
    const SampleTaps<T>* const end = taps_ + call_.pool_size + 1;
    for (int64_t box = 0; box < box_count_; ++box) {
      V best[kVectors];
      V winner[kVectors];
      V sample = hn::Zero(d);
      BOXWRIGHT_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        best[v] = interpolate(cells + v * kLanes<D>, *taps_, box);
        winner[v] = sample;
      }
      for (const SampleTaps<T>* taps = taps_ + 1; taps != end; ++taps) {
        sample = hn::Add(sample, hn::Set(d, 1));
        BOXWRIGHT_UNROLL
        for (int64_t v = 0; v < kVectors; ++v) {
          const V value = interpolate(cells + v * kLanes<D>, *taps, box);
          const auto wins = hn::Gt(value, best[v]);
          best[v] = hn::IfThenElse(wins, value, best[v]);
          winner[v] = hn::IfThenElse(wins, sample, winner[v]);
        }
      }
      const int64_t line = (box * kBorders + border) * kLine<T>;
      BOXWRIGHT_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        hn::Store(best[v], d, maxima_ + line + v * kLanes<D>);
        hn::Store(winner[v], d, argmax_ + line + v * kLanes<D>);
      }
    }
  }

  /// Channels differ in their winners, so every sample adds, with zeros where it lost.
  void spread_gradients(int border) {
    const D d;
    T* cells = plane(border);
    const SampleTaps<T>* const end = taps_ + call_.pool_size + 1;
    for (int64_t box = 0; box < box_count_; ++box) {
      const int64_t line = (box * kBorders + border) * kLine<T>;
      V sample = hn::Zero(d);
      for (const SampleTaps<T>* taps = taps_; taps != end; ++taps) {
        BOXWRIGHT_UNROLL
        for (int64_t lane = 0; lane < kLine<T>; lane += kLanes<D>) {
          const V gradient = hn::IfThenElseZero(hn::Eq(hn::Load(d, argmax_ + line + lane), sample),
                                                hn::Load(d, maxima_ + line + lane));
          BOXWRIGHT_UNROLL
          for (int corner = 0; corner < kCorners; ++corner) {
            T* cell = cells + taps->offsets[corner][box] + lane;
            const V share = hn::Mul(gradient, hn::Set(d, taps->weights[corner][box]));
            hn::Store(hn::Add(hn::Load(d, cell), share), d, cell);
          }
        }
        sample = hn::Add(sample, hn::Set(d, 1));
      }
    }
  }

  alignas(64) T boxes_[4][kTileBoxes] = {};
  /// A line per box and border.
  alignas(64) T maxima_[kTileBoxes * kBorders * kLine<T>];
  alignas(64) T argmax_[kTileBoxes * kBorders * kLine<T>];
  const ChannelBlock<T>& block_;
  const BorderAlign& call_;
  SampleTaps<T>* taps_;
  T* planes_;
  int64_t box_count_ = 0;
};

template <class T>
T read_element(const StridedArray& array, int64_t offset) {
  T value = 0;
  visit_storage<T>(array.type, [&]<class S>(S) HWY_ATTR {
    value = hn::GetLane(load_widened(hn::CappedTag<T, 1>{}, static_cast<S*>(array.data) + offset));
  });
  return value;
}

template <class T>
void write_element(const StridedArray& array, int64_t offset, T value) {
  visit_storage<T>(array.type, [&]<class S>(S) HWY_ATTR {
    const hn::CappedTag<T, 1> d;
    store_narrowed(d, hn::Set(d, value), static_cast<S*>(array.data) + offset);
  });
}

template <class T>
void forward_by_points(const ChannelBlock<T>& block, int border, int64_t channel) {
  const BorderAlign& call = block.call;
  const int64_t plane = block.plane_offset(border, channel);
  const auto read = [&](int64_t y, int64_t x) HWY_ATTR {
    return read_element<T>(call.map, plane + y * call.map.strides[2] + x * call.map.strides[3]);
  };
  for (int64_t box = 0; box < call.box_count; ++box) {
    const auto [value, sample] =
        border_maximum(block.walk(box, border), call.pool_size, call.height, call.width, read);
    write_element(call.maxima, block.result_offset(call.maxima, box, border, channel), value);
    if (call.argmax.data == nullptr) continue;
    const int64_t offset = block.result_offset(call.argmax, box, border, channel);
    if (call.argmax.type == DataType::int32) {
      static_cast<int32_t*>(call.argmax.data)[offset] = static_cast<int32_t>(sample);
    } else {
      write_element(call.argmax, offset, static_cast<T>(sample));
    }
  }
}

template <class T>
void backward_by_points(const ChannelBlock<T>& block, int border, int64_t channel, T* sums) {
  const BorderAlign& call = block.call;
  std::fill_n(sums, call.height * call.width, T{0});
  for (int64_t box = 0; box < call.box_count; ++box) {
    const int64_t offset = block.result_offset(call.argmax, box, border, channel);
    const int64_t winner = call.argmax.type == DataType::int32
                               ? static_cast<const int32_t*>(call.argmax.data)[offset]
                               : static_cast<int64_t>(read_element<T>(call.argmax, offset));
    const T gradient =
        read_element<T>(call.maxima, block.result_offset(call.maxima, box, border, channel));
    BorderWalk<T> walk = block.walk(box, border);
    for (int64_t sample = 0; sample < winner; ++sample) walk.step();
    walk.for_each_cell(call.height, call.width, [&](int64_t y, int64_t x, T weight) {
      sums[y * call.width + x] += gradient * weight;
    });
  }
  visit_storage<T>(call.map.type, [&]<class S>(S) HWY_ATTR {
    const hn::CappedTag<T, 1> d;
    S* plane = static_cast<S*>(call.map.data) + block.plane_offset(border, channel);
    for (int64_t y = 0; y < call.height; ++y) {
      for (int64_t x = 0; x < call.width; ++x) {
        store_narrowed(d, hn::Set(d, sums[y * call.width + x]),
                       plane + y * call.map.strides[2] + x * call.map.strides[3]);
      }
    }
  });
}

/// The scratch for packing, or 0 if the call should go point by point.
template <class T>
size_t packed_bytes(const BorderAlign& call) {
  constexpr int64_t kMostExactCells = (1 << 24) - 1;
  constexpr size_t kSmallScratch = 64 << 20;
  const int64_t cells = call.height * call.width;
  if (cells > kMostExactCells || call.pool_size > INT16_MAX) return 0;
  const int64_t samples_per_box = (call.pool_size + 1) * std::min(call.channels, kLine<T>);
  if (call.box_count < cells / std::max<int64_t>(samples_per_box, 1)) return 0;
  // A few channels of a huge map would grow many times over when padded to lines.
  const size_t bytes = PackedBlock<T>::scratch_bytes(call);
  return bytes <= kSmallScratch || call.channels >= 4 * kLine<T> ? bytes : 0;
}

template <class T>
void run_border_task(const BorderAlign& call, bool backward, int64_t task, void* scratch) {
  const ChannelBlock<T> block(call, task);
  if (packed_bytes<T>(call) != 0) {
    PackedBlock<T> packed(block, scratch);
    return backward ? packed.backward() : packed.forward();
  }
  for (int64_t channel = 0; channel < block.count; ++channel) {
    for (int border = 0; border < kBorders; ++border) {
      if (backward) {
        backward_by_points(block, border, channel, static_cast<T*>(scratch));
      } else {
        forward_by_points(block, border, channel);
      }
    }
  }
}

}  // namespace

size_t border_packed_bytes(const BorderAlign& call) {
  return call.boxes.type == DataType::float64 ? packed_bytes<double>(call)
                                              : packed_bytes<float>(call);
}

void border_task(const BorderAlign& call, bool backward, int64_t task, void* scratch) {
  const bool is_double = call.boxes.type == DataType::float64;
  (is_double ? run_border_task<double> : run_border_task<float>)(call, backward, task, scratch);
}

}  // namespace boxwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::cpu {

HWY_EXPORT(border_packed_bytes);
HWY_EXPORT(border_task);

int64_t BorderAlign::task_count() const {
  return images * ceil_divide(channels, 64 / static_cast<int64_t>(size_of(boxes.type)));
}

size_t BorderAlign::forward_scratch_bytes() const {
  return HWY_DYNAMIC_DISPATCH(border_packed_bytes)(*this);
}

size_t BorderAlign::backward_scratch_bytes() const {
  return std::max(forward_scratch_bytes(), height * width * size_of(boxes.type));
}

void BorderAlign::forward(int64_t task, void* scratch) const {
  HWY_DYNAMIC_DISPATCH(border_task)(*this, false, task, scratch);
}

void BorderAlign::backward(int64_t task, void* scratch) const {
  HWY_DYNAMIC_DISPATCH(border_task)(*this, true, task, scratch);
}

}  // namespace boxwright::cpu
#endif
