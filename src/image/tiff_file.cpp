#include "image/tiff_file.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "core/error.h"
#include "image/codecs.h"

namespace boxwright {

TiffFile::TiffFile(std::span<const std::byte> encoded) : encoded_(encoded) {
  open();
  skip_previews();
  // libtiff goes on without tags that it cannot read, and they may be those that say what the
  // samples mean. Other complaints about tags are harmless.
  if (read_past_end_) fail_truncated("TIFF");
  message_ = {};
}

void TiffFile::open() {
  static constexpr auto self = [](void* handle) { return static_cast<TiffFile*>(handle); };
  static constexpr TIFFErrorHandlerExtR on_error = [](TIFF*, void* handle, const char*,
                                                      const char* format, va_list arguments) {
    auto& message = self(handle)->message_;
    if (message[0] == 0) std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  };
  // The fax and JPEG codecs only warn where they go on to invent pixels.
  constexpr TIFFErrorHandlerExtR on_warning = [](TIFF*, void* handle, const char*,
                                                 const char* format, va_list arguments) {
    auto& message = self(handle)->message_;
    if (message[0] != 0) return 1;
    std::vsnprintf(message.data(), message.size(), format, arguments);
    const std::string_view text = message.data();
    if (!text.starts_with("Premature EOF") && !text.starts_with("Premature end") &&
        !text.starts_with("Corrupt JPEG data: premature") && !text.starts_with("Improper JPEG")) {
      message = {};
    }
    return 1;
  };

  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  // Without "c", a strip that claims to be long is cut into millions before we have seen its size.
  tiff_.reset(TIFFClientOpenExt(
      "TIFF", "rmc", this,
      [](thandle_t handle, void* buffer, tmsize_t size) {
        return self(handle)->read(buffer, size);
      },
      [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
      [](thandle_t handle, toff_t offset, int whence) {
        return self(handle)->seek(offset, whence);
      },
      [](thandle_t) { return 0; },
      [](thandle_t handle) -> toff_t { return self(handle)->encoded_.size(); }, nullptr, nullptr,
      options.get()));
  if (!tiff_) check(false);
}

void TiffFile::skip_previews() {
  constexpr int kMostPreviews = 16;
  for (int skipped = 0; (field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0;) {
    if (++skipped > kMostPreviews || TIFFReadDirectory(get()) == 0) {
      if (read_past_end_) fail_truncated("TIFF");
      fail(ErrorKind::unsupported,
           "the TIFF's pages are only previews, as in a camera's raw file (DNG, NEF); develop it "
           "to JPEG or PNG");
    }
  }
}

tmsize_t TiffFile::read(void* buffer, tmsize_t size) {
  const auto rest = encoded_.subspan(std::min<uint64_t>(position_, encoded_.size()));
  const tmsize_t count = std::min<tmsize_t>(size, std::ssize(rest));
  if (count > 0) std::memcpy(buffer, rest.data(), count);
  position_ += count;
  read_past_end_ |= count < size;
  return count;
}

toff_t TiffFile::seek(toff_t offset, int whence) {
  position_ = offset + (whence == SEEK_CUR ? position_ : whence == SEEK_END ? encoded_.size() : 0);
  return position_;
}

void TiffFile::check_complete() const {
  const uint32_t count =
      TIFFIsTiled(get()) != 0 ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
  // Many writers overstate the last plain strip, which is read only as far as it is needed.
  const bool is_compressed =
      field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE;
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t offset = TIFFGetStrileOffset(get(), i);
    const uint64_t size = TIFFGetStrileByteCount(get(), i);
    if (size == 0 || offset >= encoded_.size() ||
        (is_compressed && size > encoded_.size() - offset)) {
      fail_truncated("TIFF");
    }
  }
}

std::vector<uint8_t> TiffFile::read_block(uint32_t index, uint32_t rows) {
  const bool is_tiled = TIFFIsTiled(get()) != 0;
  const auto size_of = [&](uint32_t count) {
    return is_tiled ? TIFFVTileSize(get(), count) : TIFFVStripSize(get(), count);
  };
  // A block may claim gigabytes, so it is read in growing attempts and memory follows its data.
  // Subsampled colour needs a multiple of four rows.
  constexpr tmsize_t kFirstAttempt = 32 << 20;
  uint64_t attempt = 4 * std::max<tmsize_t>(kFirstAttempt / std::max<tmsize_t>(size_of(4), 1), 1);
  for (;; attempt *= 2) {
    const tmsize_t size = size_of(std::min<uint64_t>(attempt, rows));
    check(size > 0);
    std::vector<uint8_t> block(size);
    check(size == (is_tiled ? TIFFReadEncodedTile(get(), index, block.data(), size)
                            : TIFFReadEncodedStrip(get(), index, block.data(), size)));
    if (attempt >= rows) return block;
  }
}

void TiffFile::check(bool succeeded) const {
  if (succeeded && message_[0] == 0) return;
  if (read_past_end_) fail_truncated("TIFF");
  fail("the TIFF is damaged ({})", message_[0] != 0 ? message_.data() : "its tags disagree");
}

}  // namespace boxwright
