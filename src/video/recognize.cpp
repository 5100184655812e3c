#include "video/recognize.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/file.h"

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

constexpr auto kStillSignatures = std::to_array<VideoSignature>(
    {{0, "\xFF\xD8\xFF"}, {0, "\x89PNG"}, {8, "WEBP"}, {0, "II"}, {0, "MM"}, {0, "BM"}});

constexpr auto kVideoExtensions = std::to_array<std::string_view>(
    {"mp4", "m4v",  "mov", "3gp",  "mkv", "webm", "avi",  "flv",  "wmv",  "asf", "ogv",
     "mpg", "mpeg", "mts", "m2ts", "mxf", "y4m",  "h264", "h265", "hevc", "gif"});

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

uint64_t big_endian_value(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

bool has_cut_box(const Descriptor& file, uint64_t size) {
  for (uint64_t offset = 0; size - offset >= 16;) {
    const std::string header = file.peek(offset, 16);
    if (header.size() < 16) return false;
    uint64_t length = big_endian_value(header.substr(0, 4));
    if (length == 1) length = big_endian_value(header.substr(8));
    if (length < 8) return false;  // 0 means all the rest.
    // Phones append data of their own, which is no box.
    if (length > size - offset) return has_at(header, 4, "mdat") || has_at(header, 4, "moof");
    offset += length;
  }
  return false;
}

}  // namespace

bool is_video_extension(std::string_view extension) {
  return std::ranges::find(kVideoExtensions, extension) != kVideoExtensions.end();
}

bool is_video(const std::filesystem::path& path) {
  const std::string start = peek_at_file(path, 1024);
  const auto matches = [&](const VideoSignature& signature) {
    return has_at(start, signature.offset, signature.bytes);
  };
  if (std::ranges::any_of(kStillSignatures, matches)) return false;
  if (has_at(start, 4, "ftyp")) return !has_still_brand(start);
  if (std::ranges::any_of(kVideoSignatures, matches)) return true;
  if (is_transport_stream(start, 0) || is_transport_stream(start, 4)) return true;
  // ffmpeg can find its way into a stream that was cut anywhere, and says best what else is wrong.
  return is_video_extension(extension_of(path)) &&
         !describe_failed_download(std::as_bytes(std::span(start)));
}

bool is_cut_short(const Descriptor& file) {
  const uint64_t size = file.size();
  const std::string start = file.peek(0, 12);
  if (!has_at(start, 8, "AVI ")) return has_cut_box(file, size);
  const uint64_t length = big_endian_value(std::string{start[7], start[6], start[5], start[4]});
  return length != UINT32_MAX && length + 8 > size;  // A stream leaves its length open.
}

}  // namespace boxwright
