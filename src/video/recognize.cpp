#include "video/recognize.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/descriptor.h"

namespace boxwright {
namespace {

using namespace std::string_view_literals;

struct VideoSignature {
  size_t offset;
  std::string_view bytes;
};

constexpr auto kVideoSignatures = std::to_array<VideoSignature>({
    {4, "moov"},  // QuickTime from before it had "ftyp".
    {4, "mdat"},
    {4, "wide"},
    {4, "free"},
    {0, "\x1A\x45\xDF\xA3"},  // Matroska and WebM.
    {8, "AVI "},
    {0, "FLV\x01"},
    {0, "\x30\x26\xB2\x75"},  // ASF.
    {0, "OggS"},
    {0, "\0\0\x01\xBA"sv},  // MPEG program and elementary streams.
    {0, "\0\0\x01\xB3"sv},
    {0, "\0\0\0\x01"sv},      // Bare H.264 and H.265.
    {0, "\x06\x0E\x2B\x34"},  // MXF.
    {0, "nut/multimedia"},
    {0, "DKIF"},
    {0, "YUV4MPEG2"},
    {0, "GIF8"},
});

bool has_at(std::string_view start, size_t offset, std::string_view bytes) {
  return offset <= start.size() && start.substr(offset).starts_with(bytes);
}

/// HEIC, AVIF and Canon's raw photos share MP4's boxes, and differ in their brand.
bool has_still_brand(std::string_view start) {
  return std::ranges::any_of(std::array{"hei", "hev", "mif", "msf", "avif", "avis", "crx"},
                             [&](const char* brand) { return has_at(start, 8, brand); });
}

/// Packets start with a sync byte. Camcorders put a four-byte time before each.
bool is_transport_stream(std::string_view start, size_t prefix) {
  return std::ranges::all_of(std::array{0, 1, 2, 3}, [&](size_t packet) {
    return has_at(start, packet * (188 + prefix) + prefix, "G");
  });
}

}  // namespace

bool is_video(const std::filesystem::path& path) {
  const std::string start = peek_at_file(path, 1024);
  if (has_at(start, 4, "ftyp")) return !has_still_brand(start);
  return is_transport_stream(start, 0) || is_transport_stream(start, 4) ||
         std::ranges::any_of(kVideoSignatures, [&](const VideoSignature& signature) {
           return has_at(start, signature.offset, signature.bytes);
         });
}

}  // namespace boxwright
