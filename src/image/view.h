#pragma once

#include <cstddef>
#include <cstdint>

#include "boxwright/image.h"

namespace boxwright {

/// Throws unless an image of this size has pixels and is within the limits.
void check_image_size(int64_t width, int64_t height);

/// Throws unless the view's size, order and stride make sense.
void check_view(const ImageView& view);

/// Throws unless the image holds exactly the pixels that its size says.
void check_image(const Image& image);

int bytes_per_pixel(PixelOrder order);

const uint8_t* row_of(const ImageView& view, int y);

/// A black image. The size is checked first.
Image make_image(int64_t width, int64_t height);

}  // namespace boxwright
