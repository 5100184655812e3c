#pragma once

#include <span>
#include <string>
#include <string_view>

namespace boxwright {

/// The end of an error about an unknown word: `did you mean "b"?` if one of `known` is close,
/// otherwise `expected one of "a", "b"`.
std::string suggest(std::string_view word, std::span<const std::string_view> known);

/// `"a", "b"`, cut short if there are very many.
std::string quote_all(std::span<const std::string_view> words);

}  // namespace boxwright
