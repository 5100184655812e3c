#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "boxwright/image.h"
#include "image/decode.h"

namespace boxwright {

// Decoders return upright pixels. Encoders expect an image that passed check_image.

DecodedImage decode_jpeg(std::span<const std::byte> encoded, const ReductionLimit& limit);
std::vector<std::byte> encode_jpeg(const Image& image);

Image decode_png(std::span<const std::byte> encoded);
std::vector<std::byte> encode_png(const Image& image);

/// Of an animation, the first frame.
Image decode_webp(std::span<const std::byte> encoded);

/// Of several pages, the first.
Image decode_tiff(std::span<const std::byte> encoded);

Image decode_bmp(std::span<const std::byte> encoded);

[[noreturn]] void fail_truncated(std::string_view format);

/// An image whose pixels `decode` writes, for decoders that need all the room up front. If it
/// throws, a large image has taken only the memory that was written, whatever size it claimed.
Image decode_into_image(int64_t width, int64_t height,
                        const std::function<void(std::span<uint8_t> pixels)>& decode);

}  // namespace boxwright
