#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/model.h"
#include "recipe/recipe.h"

// What a TFLite or quantized model adds to a recipe.
namespace boxwright {

/// The recipe for a model that needs none: it has a TFLite_Detection_PostProcess, and says what to
/// make of pixels.
std::optional<Recipe> recipe_from_hints(const std::map<std::string, std::string>& metadata);

/// Takes the model's normalization, if the recipe has none.
void adopt_normalization(const std::map<std::string, std::string>& metadata, InputSpec& input);

/// Moves the hints from the model's metadata into the recipe, where that leaves room. For a recipe
/// without a head, cuts the graph where a TFLite_Detection_PostProcess would select. Quantized
/// outputs become real numbers, as does a quantized input that does not take plain pixels.
void fit_to_hints(Model& model, Recipe& recipe);

}  // namespace boxwright
