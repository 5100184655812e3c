#include "cli/escape.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace boxwright::cli {
namespace {

/// One UTF-8 sequence, or one byte that is not part of any.
struct Character {
  std::string_view bytes;
  uint32_t code = 0;
  bool is_valid = false;

  /// Controls of both ranges, line separators, and what reverses the direction of writing.
  bool is_plain() const {
    return is_valid && code >= 0x20 && (code < 0x7F || code > 0x9F) &&
           (code < 0x2028 || code > 0x202E) && (code < 0x2066 || code > 0x2069);
  }
};

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(lead);
  const Character single{text.substr(0, 1), lead, size == 0};
  if (size < 2 || size > 4 || size > text.size()) return single;
  uint32_t code = lead & (0x7F >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return single;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastCode[size] || code > 0x10FFFF || is_surrogate) return single;
  return {text.substr(0, size), code, true};
}

template <class Spell>
std::string respelled(std::string_view text, const Spell& spell) {
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    result += spell(character);
    text.remove_prefix(character.bytes.size());
  }
  return result;
}

std::string in_hex(std::string_view prefix, std::string_view bytes) {
  std::string result;
  for (const char byte : bytes)
    result += fmt::format("{}{:02x}", prefix, static_cast<uint8_t>(byte));
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  return respelled(text, [](const Character& character) {
    return character.is_plain() ? std::string(character.bytes) : in_hex("\\x", character.bytes);
  });
}

bool is_utf8(std::string_view text) {
  return text == respelled(text, [](const Character& character) {
           return character.is_valid ? character.bytes : "";
         });
}

std::string json_string(std::string_view text) {
  const auto spell = [](const Character& character) {
    if (!character.is_plain()) {
      return fmt::format("\\u{:04x}", character.is_valid ? character.code : 0xFFFD);
    }
    const bool is_special = character.code == '"' || character.code == '\\';
    return (is_special ? "\\" : "") + std::string(character.bytes);
  };
  return fmt::format("\"{}\"", respelled(text, spell));
}

std::string csv_field(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_formula =
      first != std::string_view::npos && text.find_first_of("=+-@", first) == first;
  const auto spell = [](const Character& character) {
    return character.code == '"' ? "\"\"" : printable(character.bytes);
  };
  return fmt::format("\"{}{}\"", is_formula ? "'" : "", respelled(text, spell));
}

std::string path_component(std::string_view text) {
  constexpr size_t kLongestName = 200;
  // Windows forbids the rest of these, and so do memory cards and shared folders.
  std::string name = respelled(text, [](const Character& character) {
    const bool is_special = character.bytes.find_first_of("/%\\:*?\"<>|") == 0;
    return character.is_plain() && !is_special ? std::string(character.bytes)
                                               : in_hex("%", character.bytes);
  });
  if (name.find_first_of(".-") == 0) name.replace(0, 1, in_hex("%", name.substr(0, 1)));
  return name.empty() ? "%" : std::string(shortened(name, kLongestName));
}

std::string_view shortened(std::string_view text, size_t size) {
  while (size > 0 && size < text.size() && is_continuation(text[size])) --size;
  return text.substr(0, size);
}

}  // namespace boxwright::cli
