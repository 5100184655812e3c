#include <spng.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "core/error.h"
#include "image/codecs.h"
#include "image/orientation.h"
#include "image/view.h"

namespace boxwright {
namespace {

using PngContext = std::unique_ptr<spng_ctx, void (*)(spng_ctx*)>;

PngContext make_png_context(int flags) {
  PngContext context(spng_ctx_new(flags), spng_ctx_free);
  if (!context) throw std::bad_alloc();
  return context;
}

void check_png_decoded(int status) {
  if (status == SPNG_IO_EOF || status == SPNG_EOF || status == SPNG_EIDAT_TOO_SHORT) {
    fail_truncated("PNG");
  }
  if (status != SPNG_OK) fail("the PNG is damaged ({})", spng_strerror(status));
}

void check_png_encoded(int status) {
  if (status != SPNG_OK) fail("cannot encode a PNG ({})", spng_strerror(status));
}

}  // namespace

Image decode_png(std::span<const std::byte> encoded) {
  const PngContext context = make_png_context(0);
  // Compressed text and profiles, which we never read, must not expand without bound.
  const size_t metadata_bytes = std::min<size_t>(encoded.size() + (16 << 20), INT32_MAX);
  check_png_decoded(spng_set_chunk_limits(context.get(), metadata_bytes, metadata_bytes));
  check_png_decoded(spng_set_png_buffer(context.get(), encoded.data(), encoded.size()));
  spng_ihdr header{};
  check_png_decoded(spng_get_ihdr(context.get(), &header));
  check_image_size(header.width, header.height);

  // A file too short for its pixels even at deflate's best ratio is refused before we allocate.
  constexpr size_t kBestDeflateRatio = 1032;
  size_t stored_bytes = 0;
  check_png_decoded(spng_decoded_image_size(context.get(), SPNG_FMT_RAW, &stored_bytes));
  if (stored_bytes / kBestDeflateRatio > encoded.size()) check_png_decoded(SPNG_EOF);

  Image image = decode_into_image(header.width, header.height, [&](std::span<uint8_t> pixels) {
    check_png_decoded(
        spng_decode_image(context.get(), pixels.data(), pixels.size(), SPNG_FMT_RGB8, 0));
  });

  // EXIF may follow the pixels. Damage back there does not spoil them.
  spng_exif exif{};
  if (spng_get_exif(context.get(), &exif) != SPNG_OK &&
      (spng_decode_chunks(context.get()) != SPNG_OK ||
       spng_get_exif(context.get(), &exif) != SPNG_OK)) {
    return image;
  }
  return turn_upright(std::move(image),
                      exif_orientation({reinterpret_cast<const uint8_t*>(exif.data), exif.length}));
}

std::vector<std::byte> encode_png(const Image& image) {
  const PngContext context = make_png_context(SPNG_CTX_ENCODER);
  spng_ihdr header{.width = static_cast<uint32_t>(image.width),
                   .height = static_cast<uint32_t>(image.height),
                   .bit_depth = 8,
                   .color_type = SPNG_COLOR_TYPE_TRUECOLOR};
  check_png_encoded(spng_set_option(context.get(), SPNG_ENCODE_TO_BUFFER, 1));
  // On photos, higher levels take several times as long to save a few percent.
  check_png_encoded(spng_set_option(context.get(), SPNG_IMG_COMPRESSION_LEVEL, 3));
  check_png_encoded(spng_set_ihdr(context.get(), &header));
  check_png_encoded(spng_encode_image(context.get(), image.pixels.data(), image.pixels.size(),
                                      SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE));
  size_t size = 0;
  int status = SPNG_OK;
  const std::unique_ptr<void, void (*)(void*)> buffer(
      spng_get_png_buffer(context.get(), &size, &status), std::free);
  check_png_encoded(status);
  const auto* bytes = static_cast<const std::byte*>(buffer.get());
  return {bytes, bytes + size};
}

}  // namespace boxwright
