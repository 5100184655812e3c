#include <array>
#include <cctype>
#include <string>
#include <string_view>

#include "boxwright/image.h"
#include "core/error.h"
#include "core/file.h"
#include "image/codecs.h"
#include "image/view.h"

namespace boxwright {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view format;
  size_t offset;
  std::string_view bytes;
};

constexpr auto kUnsupportedFormats = std::to_array<Signature>({
    {"WebP", 8, "WEBP"},
    {"TIFF", 0, "II*\0"sv},
    {"TIFF", 0, "MM\0*"sv},
    {"TIFF", 0, "II+\0"sv},
    {"TIFF", 0, "MM\0+"sv},
    {"GIF", 0, "GIF8"},
    {"AVIF", 4, "ftypavi"},
    {"AVIF", 16, "avif"},  // As the first compatible brand of a generic HEIF file.
    {"HEIC", 4, "ftyphei"},
    {"HEIC", 4, "ftyphev"},
    {"HEIC", 4, "ftypmif1"},
    {"HEIC", 4, "ftypmsf1"},
    {"JPEG XL", 0, "\xFF\x0A"},
    {"JPEG XL", 4, "JXL "},
    {"JPEG 2000", 4, "jP  "},
    {"BMP", 0, "BM"},
});

}  // namespace

DecodedImage decode_reduced(std::span<const std::byte> encoded, const ReductionLimit& limit) {
  const std::string_view content = as_text(encoded);
  if (content.starts_with("\xFF\xD8\xFF")) return decode_jpeg(encoded, limit);
  if (content.starts_with("\x89PNG")) {
    Image image = decode_png(encoded);
    const Reduction none{image.width, image.height};
    return {std::move(image), none};
  }
  for (const auto& [format, offset, bytes] : kUnsupportedFormats) {
    if (offset <= content.size() && content.substr(offset).starts_with(bytes)) {
      fail(ErrorKind::unsupported, "{} images are not supported; convert it to JPEG or PNG",
           format);
    }
  }
  fail("not an image: {}",
       describe_failed_download(encoded).value_or("it starts like neither a JPEG nor a PNG"));
}

Image decode_image(std::span<const std::byte> encoded) { return decode_reduced(encoded, {}).image; }

Image read_image(const std::filesystem::path& path) {
  const auto encoded = read_file(path, limits::kImageFileBytes);
  return with_context(path.native(), [&] { return decode_image(encoded); });
}

void write_image(const std::filesystem::path& path, const Image& image) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = std::tolower(static_cast<unsigned char>(letter));
  const auto encoded = with_context(path.native(), [&] {
    check_image(image);
    if (extension == ".jpg" || extension == ".jpeg") return encode_jpeg(image);
    if (extension == ".png") return encode_png(image);
    fail(ErrorKind::unsupported, "cannot write this format; end the name in .jpg or .png");
  });
  write_file(path, encoded);
}

}  // namespace boxwright
