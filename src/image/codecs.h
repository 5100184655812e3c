#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "boxwright/image.h"
#include "image/decode.h"

namespace boxwright {

// Decoders return upright pixels. Encoders expect an image that passed check_image.

DecodedImage decode_jpeg(std::span<const std::byte> encoded, const ReductionLimit& limit);
std::vector<std::byte> encode_jpeg(const Image& image);

Image decode_png(std::span<const std::byte> encoded);
std::vector<std::byte> encode_png(const Image& image);

}  // namespace boxwright
