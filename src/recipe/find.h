#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "recipe/recipe.h"

namespace boxwright {

/// Where a model's metadata holds its recipe.
inline constexpr const char* kRecipeKey = "boxwright.recipe";

/// A built-in recipe if there is one of that name, or else a TOML file.
Recipe load_recipe(const std::string& name_or_path);

/// Whether recipe_of_model() has one to read.
bool has_recipe(const std::filesystem::path& model,
                const std::map<std::string, std::string>& metadata);

/// The recipe that comes with a model: the one in its metadata, or else the file beside it. A
/// folder may also hold its own, as recipe.toml.
Recipe recipe_of_model(const std::filesystem::path& model,
                       const std::map<std::string, std::string>& metadata);

}  // namespace boxwright
