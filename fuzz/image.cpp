// Every image format with its orientation, whole and reduced.

#include "harness.h"
#include "image/decode.h"
#include "image/view.h"

void boxwright::fuzz::try_input(std::string_view input) {
  const auto encoded = std::as_bytes(std::span(input));
  const int most = 1 << input.size() % 4;
  const DecodedImage decoded = decode_reduced(encoded, [&](int, int) { return most; });
  try {
    check_image(decoded.image);
  } catch (const Error&) {
    __builtin_trap();
  }
}
