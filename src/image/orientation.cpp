#include "image/orientation.h"

#include <algorithm>
#include <cstring>

#include "image/view.h"

namespace boxwright {

int exif_orientation(std::span<const uint8_t> exif) {
  // JPEG's prefix, which many writers carry over to other formats.
  if (exif.size() >= 6 && std::memcmp(exif.data(), "Exif", 5) == 0) exif = exif.subspan(6);
  if (exif.size() < 8 || exif[0] != exif[1] || (exif[0] != 'I' && exif[0] != 'M')) return 1;
  const bool big_endian = exif[0] == 'M';
  const auto number_at = [&](uint64_t at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | exif[at + (big_endian ? i : bytes - 1 - i)];
    }
    return value;
  };

  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;  // The standard asks for a short, but some writers differ.
  const uint64_t directory = number_at(4, 4);
  const uint64_t entries = number_at(directory, 2);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + 12 * i;
    if (number_at(entry, 2) != kOrientationTag) continue;
    const uint64_t value = number_at(entry + 8, number_at(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Turn turn_of(int orientation) {
  return {
      .transposed = orientation >= 5,
      .from_right = orientation == 2 || orientation == 3 || orientation >= 7,
      .from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7};
}

Image turn_upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const auto [transposed, from_right, from_bottom] = turn_of(orientation);

  const ptrdiff_t row_bytes = ptrdiff_t{3} * stored.width;
  const uint8_t* origin = stored.pixels.data() + (from_right ? row_bytes - 3 : 0) +
                          (from_bottom ? (stored.height - 1) * row_bytes : 0);
  ptrdiff_t x_step = from_right ? -3 : 3;
  ptrdiff_t y_step = from_bottom ? -row_bytes : row_bytes;
  if (transposed) std::swap(x_step, y_step);

  Image upright = transposed ? make_image(stored.height, stored.width)
                             : make_image(stored.width, stored.height);
  // A transpose reads down columns; narrow strips keep those rows in cache until they are used up.
  const int strip = transposed ? 64 : upright.width;
  for (int left = 0; left < upright.width; left += strip) {
    const int right = std::min(left + strip, upright.width);
    for (int y = 0; y < upright.height; ++y) {
      uint8_t* row = &upright.pixels[size_t{3} * y * upright.width];
      for (int x = left; x < right; ++x) {
        std::memcpy(row + 3 * x, origin + y * y_step + x * x_step, 3);
      }
    }
  }
  return upright;
}

}  // namespace boxwright
