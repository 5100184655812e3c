#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>
#include <new>

#include "core/error.h"
#include "image/codecs.h"
#include "image/orientation.h"
#include "image/view.h"

namespace boxwright {
namespace {

Image decode_webp_frame(const WebPIterator& frame) {
  return decode_into_image(frame.width, frame.height, [&](std::span<uint8_t> pixels) {
    WebPDecoderConfig config;
    if (WebPInitDecoderConfig(&config) == 0) {
      fail(ErrorKind::unsupported, "this libwebp is not the one that boxwright was built for");
    }
    config.output.colorspace = MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {pixels.data(), 3 * frame.width, pixels.size()};
    const VP8StatusCode status = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
    if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status == VP8_STATUS_NOT_ENOUGH_DATA) fail_truncated("WebP");
    if (status != VP8_STATUS_OK) fail("the WebP is damaged (its pixels cannot be decoded)");
    // A frame's header may claim more than its pixels cover.
    if (config.output.width != frame.width || config.output.height != frame.height) {
      fail("the WebP is damaged (its headers disagree about its size)");
    }
  });
}

/// An animation's frame need not cover its canvas. The demuxer has checked that it lies inside.
Image place_on_canvas(Image part, const WebPIterator& frame, int64_t width, int64_t height) {
  if (part.width == width && part.height == height) return part;
  Image canvas = make_image(width, height);
  for (int y = 0; y < part.height; ++y) {
    std::copy_n(row_of(part.view(), y), 3 * part.width,
                &canvas.pixels[3 * ((frame.y_offset + y) * width + frame.x_offset)]);
  }
  return canvas;
}

}  // namespace

Image decode_webp(std::span<const std::byte> encoded) {
  const WebPData data{reinterpret_cast<const uint8_t*>(encoded.data()), encoded.size()};
  WebPDemuxState state{};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemuxPartial(&data, &state),
                                                                  WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER) {
    fail_truncated("WebP");
  }
  WebPIterator frame{};
  if (!file || WebPDemuxGetFrame(file.get(), 1, &frame) == 0) {
    fail("the WebP is damaged (its chunks do not make a picture)");
  }
  const int64_t width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH);
  const int64_t height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT);
  check_image_size(width, height);
  Image image = place_on_canvas(decode_webp_frame(frame), frame, width, height);

  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif) == 0) return image;
  return turn_upright(std::move(image), exif_orientation({exif.chunk.bytes, exif.chunk.size}));
}

}  // namespace boxwright
