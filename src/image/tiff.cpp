#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "image/codecs.h"
#include "image/orientation.h"
#include "image/tiff_file.h"
#include "image/view.h"

namespace boxwright {
namespace {

template <class... Args>
[[noreturn]] void refuse_tiff(fmt::format_string<const Args&...> what, const Args&... args) {
  fail(ErrorKind::unsupported, "a TIFF with {} is not supported; convert it to 8 or 16-bit RGB",
       fmt::vformat(what, fmt::make_format_args(args...)));
}

/// libtiff's own conversion to RGBA multiplies colours by alpha, lacks 16-bit CMYK, and allocates
/// what the header claims. So it serves only the rare colour spaces.
class TiffDecoder {
 public:
  explicit TiffDecoder(std::span<const std::byte> encoded) : file_(encoded) {
    check_image_size(width_, height_);
    check_samples();
    if (TIFFIsTiled(file_.get()) != 0) {
      block_width_ = file_.field<uint32_t>(TIFFTAG_TILEWIDTH);
      block_height_ = file_.field<uint32_t>(TIFFTAG_TILELENGTH);
      check_image_size(std::max(width_, block_width_), std::max(height_, block_height_));
    }
    file_.check(block_width_ > 0 && block_height_ > 0);
    file_.check_complete();
    if (space_ == PHOTOMETRIC_YCBCR && compression_ == COMPRESSION_JPEG && !is_planar_) {
      TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      space_ = PHOTOMETRIC_RGB;
    }
  }

  Image decode() {
    const int orientation = file_.field<uint16_t>(TIFFTAG_ORIENTATION, 1);
    const bool is_common = colours() > 0 && compression_ != COMPRESSION_OJPEG;
    return turn_upright(is_common ? decode_samples() : decode_through_libtiff(),
                        orientation >= 1 && orientation <= 8 ? orientation : 1);
  }

 private:
  /// The blocks that hold some rows: from left to right, and for each place every plane's.
  using Band = std::vector<std::vector<uint8_t>>;

  /// The samples of a pixel that make its colour, or 0 in the rare colour spaces.
  uint32_t colours() const {
    switch (space_) {
      case PHOTOMETRIC_MINISWHITE:
      case PHOTOMETRIC_MINISBLACK:
      case PHOTOMETRIC_PALETTE: return 1;
      case PHOTOMETRIC_RGB: return 3;
      case PHOTOMETRIC_SEPARATED: return 4;
      default: return 0;
    }
  }

  uint32_t planes() const { return is_planar_ ? (colours() > 0 ? colours() : samples_) : 1; }

  void check_samples() const {
    const auto format = file_.field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
      refuse_tiff("signed or floating-point samples, which have no fixed range,");
    }
    if (bits_ == 0 || bits_ > 16) refuse_tiff("{} bits per sample", bits_);
    if (samples_ < colours() || samples_ > 16) refuse_tiff("{} samples per pixel", samples_);
    if (space_ == PHOTOMETRIC_SEPARATED &&
        file_.field<uint16_t>(TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK) {
      refuse_tiff("inks other than CMYK");
    }
    // The JBIG library ends the process on some damaged data.
    if (TIFFIsCODECConfigured(compression_) == 0 || compression_ == COMPRESSION_JBIG) {
      const TIFFCodec* codec = TIFFFindCODEC(compression_);
      refuse_tiff("{} compression", codec != nullptr ? codec->name : std::to_string(compression_));
    }
  }

  Band read_band(uint32_t top, uint32_t rows) {
    Band band;
    for (uint32_t left = 0; left < width_; left += block_width_) {
      for (uint32_t plane = 0; plane < planes(); ++plane) {
        const uint32_t index = TIFFIsTiled(file_.get()) != 0
                                   ? TIFFComputeTile(file_.get(), left, top, 0, plane)
                                   : TIFFComputeStrip(file_.get(), top, plane);
        band.push_back(file_.read_block(index, rows));
      }
    }
    return band;
  }

  /// For each value of a sample its 8-bit level, or its three if it is an index.
  std::vector<uint8_t> levels() const {
    const size_t count = size_t{1} << bits_;
    std::vector<uint8_t> table;
    if (space_ != PHOTOMETRIC_PALETTE) {
      for (size_t value = 0; value < count; ++value) {
        const size_t level = bits_ >= 8 ? value >> (bits_ - 8) : value * 255 / (count - 1);
        table.push_back(space_ == PHOTOMETRIC_MINISWHITE ? 255 - level : level);
      }
      return table;
    }
    uint16_t *red = nullptr, *green = nullptr, *blue = nullptr;
    file_.check(TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
    std::vector<uint16_t> map;
    for (size_t i = 0; i < count; ++i) map.insert(map.end(), {red[i], green[i], blue[i]});
    const int shift = std::ranges::max(map) < 256 ? 0 : 8;  // Old writers stored 8-bit colours.
    for (const uint16_t level : map) table.push_back(level >> shift);
    return table;
  }

  /// libtiff has put 16-bit samples in our byte order. Other sizes start at a byte's high end.
  uint32_t sample_in(const uint8_t* row, size_t index) const {
    if (bits_ == 8) return row[index];
    if (bits_ == 16) {
      uint16_t value = 0;
      std::memcpy(&value, row + 2 * index, 2);
      return value;
    }
    const size_t end = (index + 1) * bits_;
    uint32_t window = 0;
    for (size_t byte = index * bits_ / 8; 8 * byte < end; ++byte) window = window << 8 | row[byte];
    return window >> (7 - (end - 1) % 8) & ((1U << bits_) - 1);
  }

  /// `blocks` are the planes of one strip or tile.
  void convert_row(std::span<const std::vector<uint8_t>> blocks, size_t y, size_t count,
                   const std::vector<uint8_t>& table, uint8_t* rgb) const {
    const size_t step = is_planar_ ? 1 : samples_;
    const size_t row_bytes = (block_width_ * step * bits_ + 7) / 8;
    for (const auto& block : blocks) file_.check(block.size() >= (y + 1) * row_bytes);
    for (size_t x = 0; x < count; ++x, rgb += 3) {
      const auto sample = [&](size_t c) {
        return sample_in(&blocks[is_planar_ ? c : 0][y * row_bytes],
                         x * step + (is_planar_ ? 0 : c));
      };
      if (space_ == PHOTOMETRIC_RGB) {
        for (int c = 0; c < 3; ++c) rgb[c] = table[sample(c)];
      } else if (space_ == PHOTOMETRIC_SEPARATED) {
        const int white = 255 - table[sample(3)];
        for (int c = 0; c < 3; ++c) rgb[c] = ((255 - table[sample(c)]) * white + 127) / 255;
      } else if (space_ == PHOTOMETRIC_PALETTE) {
        std::copy_n(&table[3 * sample(0)], 3, rgb);
      } else {
        std::fill_n(rgb, 3, table[sample(0)]);
      }
    }
  }

  Image decode_samples() {
    const std::vector<uint8_t> table = levels();
    Image image{static_cast<int>(width_), static_cast<int>(height_)};
    const size_t row_bytes = size_t{3} * width_;
    // Growing band by band touches only the memory that the file has data for.
    image.pixels.reserve(row_bytes * height_);
    for (uint32_t top = 0; top < height_; top += block_height_) {
      const uint32_t rows = std::min(block_height_, height_ - top);
      const Band band = read_band(top, rows);
      image.pixels.resize(row_bytes * (top + rows));
      for (size_t left = 0; left < width_; left += block_width_) {
        const auto blocks = std::span(band).subspan(left / block_width_ * planes(), planes());
        for (size_t y = 0; y < rows; ++y) {
          convert_row(blocks, y, std::min<size_t>(block_width_, width_ - left), table,
                      &image.pixels[(top + y) * row_bytes + 3 * left]);
        }
      }
    }
    return image;
  }

  Image decode_through_libtiff() {
    std::array<char, 1024> reason{};
    if (TIFFRGBAImageOK(file_.get(), reason.data()) == 0) {
      refuse_tiff("photometric interpretation {} in {} samples of {} bits", space_, samples_,
                  bits_);
    }
    // Only a file that has the data may have the memory.
    for (uint32_t top = 0; top < height_; top += block_height_) {
      read_band(top, std::min(block_height_, height_ - top));
    }
    std::vector<uint32_t> raster(size_t{width_} * height_);
    // Asking for the orientation that it has leaves it as stored.
    const int as_stored = file_.field<uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    file_.check(TIFFReadRGBAImageOriented(file_.get(), width_, height_, raster.data(), as_stored,
                                          /*stop_on_error=*/1) != 0);
    Image image = make_image(width_, height_);
    for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = raster[i / 3] >> 8 * (i % 3);
    return image;
  }

  TiffFile file_;
  uint32_t width_ = file_.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  uint32_t height_ = file_.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  uint32_t block_width_ = width_;
  uint32_t block_height_ = std::min(file_.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, height_), height_);
  uint32_t bits_ = file_.field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  uint32_t samples_ = file_.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  uint16_t compression_ = file_.field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  bool is_planar_ = file_.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  /// Faxes often leave it out, and have black on white.
  uint16_t space_ =
      file_.field<uint16_t>(TIFFTAG_PHOTOMETRIC, samples_ >= 3 ? PHOTOMETRIC_RGB
                                                 : bits_ == 1  ? PHOTOMETRIC_MINISWHITE
                                                               : PHOTOMETRIC_MINISBLACK);
};

}  // namespace

Image decode_tiff(std::span<const std::byte> encoded) { return TiffDecoder(encoded).decode(); }

}  // namespace boxwright
