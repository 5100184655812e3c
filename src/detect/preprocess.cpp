#include "detect/preprocess.h"

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "image/row_kernels.h"

namespace boxwright {
namespace {

/// The largest size of the image's shape within `bounds`, rounded but never to nothing.
/// Integers, because 416 / w * w can fall short of 416.
ImageSize fit_within(ImageSize image, ImageSize bounds, Rounding rounding) {
  const auto scaled = [&](int64_t side, int64_t to, int64_t from) {
    const int64_t length =
        rounding == Rounding::down ? side * to / from : std::llrint(1.0 * side * to / from);
    return static_cast<int>(std::clamp<int64_t>(length, 1, INT32_MAX));
  };
  return {std::min(bounds.width, scaled(image.width, bounds.height, image.height)),
          std::min(bounds.height, scaled(image.height, bounds.width, image.width))};
}

/// Repeats one pixel from `begin` to `end`, doubling the copy so that wide borders go quickly.
void fill_pixels(float* begin, const float* end, const std::array<float, 3>& pixel) {
  if (begin == end) return;
  std::ranges::copy(pixel, begin);
  constexpr ptrdiff_t kCachedFloats = 3 * 1024;
  for (float* next = begin + 3; next < end;) {
    next = std::copy_n(begin, std::min({next - begin, end - next, kCachedFloats}), next);
  }
}

}  // namespace

ImageSize padded_size(const InputSpec& spec, ImageSize size) {
  return {static_cast<int>(round_up(size.width, spec.multiple)),
          static_cast<int>(round_up(size.height, spec.multiple))};
}

Transform place_image(const InputSpec& spec, ImageSize image) {
  ImageSize bounds = spec.size.value_or(image);
  if (spec.resize == ResizeMode::shrink) {
    bounds = {std::min(bounds.width, image.width), std::min(bounds.height, image.height)};
  }
  Transform transform{.input = padded_size(spec, bounds)};
  transform.resized = spec.resize == ResizeMode::stretch ? transform.input
                                                         : fit_within(image, bounds, spec.rounding);
  if (spec.resize == ResizeMode::shrink) transform.input = padded_size(spec, transform.resized);
  if (spec.align == Alignment::center) {
    transform.offset_x = (transform.input.width - transform.resized.width) / 2;
    transform.offset_y = (transform.input.height - transform.resized.height) / 2;
  }
  if (spec.back_scale == BackScale::uniform) {
    transform.scale_x = transform.scale_y =
        std::min(1.0 * bounds.width / image.width, 1.0 * bounds.height / image.height);
  } else {
    transform.scale_x = 1.0 * transform.resized.width / image.width;
    transform.scale_y = 1.0 * transform.resized.height / image.height;
    if (spec.back_scale == BackScale::height) transform.scale_x = transform.scale_y;
  }
  return transform;
}

void write_input(const ImageView& image, const InputSpec& spec, const Transform& transform,
                 RowResizer& resizer, float* input) {
  std::array<float, 3> scale{};
  std::array<float, 3> padding{};
  for (int c = 0; c < 3; ++c) {
    scale[c] = 1 / spec.divisor[c];
    padding[c] = (spec.pad_value - spec.mean[c]) * scale[c];
  }
  const auto pixel_at = [&](int64_t x, int64_t y) {
    return input + 3 * (y * transform.input.width + x);
  };

  const auto [width, height] = transform.resized;
  resizer.start(image, width, height, spec.channels, spec.interpolation);
  float* written = input;
  for (int y = 0; y < height; ++y) {
    float* row = pixel_at(transform.offset_x, transform.offset_y + y);
    fill_pixels(written, row, padding);
    row_kernels::normalize(resizer.row(y), spec.mean, scale, row, width);
    written = row + 3 * width;
  }
  fill_pixels(written, pixel_at(0, transform.input.height), padding);
}

}  // namespace boxwright
