#pragma once

#include <array>

#include "recognize/sketch.h"
#include "recognize/stated.h"

// The [input] table. A graph seldom says what it expects of pixels, so most of it is guessed.
namespace boxwright::recognition {

/// The input is (pixel - mean) / divisor.
struct Normalization {
  std::string_view name;
  /// For red, green and blue.
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> divisor{1, 1, 1};
};

inline constexpr Normalization kBytes{"0 to 255"};
inline constexpr Normalization kUnit{"0 to 1", {}, {255, 255, 255}};
inline constexpr Normalization kSigned{"-1 to 1", {127.5, 127.5, 127.5}, {127.5, 127.5, 127.5}};
inline constexpr Normalization kCaffeMean{"Caffe's mean", {123, 117, 104}};
inline constexpr Normalization kImageNet{
    "ImageNet's", {123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F}};

/// Sets the mean and the divisor, in the order of the draft's channels.
void set_normalization(Draft& draft, const Normalization& normalization, const Reason& reason);

/// Writes the channels, the mean and the divisor: the family's, unless the metadata or the first
/// layer says otherwise. `specimen` is null if the graph is not at hand.
void write_pixels(const Specimen* specimen, const Metadata& metadata, Sketch& sketch);

/// Fits the size and the layout, which write_pixels() has borrowed, to the model.
void write_size(const Specimen& specimen, const UltralyticsNotes& notes, Draft& draft);

}  // namespace boxwright::recognition
