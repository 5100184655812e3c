#pragma once

#include "detect/network.h"
#include "recipe/recipe.h"

namespace boxwright {

/// The network with only its image input left open. The others get the recipe's feeds, with the
/// options in place of the recipe's thresholds.
Network with_feeds(Network network, Recipe recipe, const DetectorOptions& options);

}  // namespace boxwright
