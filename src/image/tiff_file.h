#pragma once

#include <tiffio.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace boxwright {

/// libtiff on bytes in memory, at the first page. Its messages become our errors, and reach neither
/// stderr nor the handlers that the rest of the process may have set.
class TiffFile {
 public:
  explicit TiffFile(std::span<const std::byte> encoded);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// T must be the type in which libtiff gives that tag.
  template <class T>
  T field(uint32_t tag, T absent = {}) const {
    TIFFGetField(get(), tag, &absent);
    return absent;
  }

  /// Throws unless every strip or tile lies inside the file.
  void check_complete() const;

  /// The first rows of a strip or tile, decompressed.
  std::vector<uint8_t> read_block(uint32_t index, uint32_t rows);

  /// Throws what libtiff said, unless the call that `succeeded` did so without inventing pixels.
  void check(bool succeeded) const;

 private:
  void open();
  void skip_previews();
  tmsize_t read(void* buffer, tmsize_t size);
  toff_t seek(toff_t offset, int whence);

  std::span<const std::byte> encoded_;
  uint64_t position_ = 0;
  bool read_past_end_ = false;
  /// The first since the file was opened. Nothing may allocate, and so throw, inside libtiff.
  std::array<char, 200> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace boxwright
