#pragma once

#include <string>
#include <vector>

#include "recipe/toml_value.h"

namespace boxwright {

/// A list of names, or the name of a well-known list.
std::vector<std::string> read_labels(const TomlValue& value);

}  // namespace boxwright
