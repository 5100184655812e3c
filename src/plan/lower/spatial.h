#pragma once

#include <algorithm>

#include "kernels/cpu/window.h"
#include "plan/step.h"

// What the steps over N, C, H, W tensors have in common.
namespace boxwright::plan {

/// One image of the batch, from a channel on.
template <class T = float>
cpu::FeatureMap<T> image_of(const View& view, Memory memory, int64_t image, int64_t channel = 0) {
  return {view.floats(memory) + image * view.strides[0] + channel * view.strides[1],
          view.strides[2], view.strides[3], view.shape[1] == 1 ? 1 : view.strides[1]};
}

/// The window of a two-dimensional Conv, MaxPool or AveragePool.
inline cpu::Window2d window_2d_of(const Node& node) {
  const ops::Window window = ops::window_of(node);
  const auto axis = [&](size_t i) -> cpu::WindowAxis {
    return {(*node.input(0)->type.shape)[2 + i],
            window.kernel[i],
            window.strides[i],
            window.dilations[i],
            window.pads_begin[i],
            window.pads_end[i]};
  };
  return {axis(0), axis(1)};
}

/// Cuts an output into a step's units: the rows of every image, or stretches of an only row.
class CellUnits {
 public:
  explicit CellUnits(const Shape& output, int64_t stretch = 1)
      : height_(output[2]),
        width_(output[3]),
        stretch_(output[0] * height_ == 1 ? stretch : 0),
        count_(stretch_ > 0 ? ceil_divide(width_, stretch_) : output[0] * height_) {}

  int64_t count() const { return count_; }

  /// Calls `body(image, cells)` to cover some of the units.
  template <class Body>
  void for_each(cpu::Range units, const Body& body) const {
    if (stretch_ > 0) {
      body(0, {{0, 1}, {units.begin * stretch_, std::min(units.end * stretch_, width_)}});
      return;
    }
    for (int64_t image = units.begin / height_; image * height_ < units.end; ++image) {
      const int64_t top = image * height_;
      body(image,
           {{std::max(units.begin, top) - top, std::min(units.end - top, height_)}, {0, width_}});
    }
  }

 private:
  int64_t height_;
  int64_t width_;
  int64_t stretch_;
  int64_t count_;
};

}  // namespace boxwright::plan
