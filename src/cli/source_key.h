#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace boxwright::cli {

/// Stands for a source from one run to the next, in few bytes and without telling its name.
using SourceKey = std::array<uint64_t, 2>;

/// The same for "a.jpg", "./a.jpg" and its absolute path.
SourceKey key_of_source(const std::string& path);

}  // namespace boxwright::cli
