#pragma once

#include "boxwright/optimize.h"
#include "graph/model.h"
#include "optimize/verify.h"

namespace boxwright::optimizer {

/// All that optimize() does between loading a model and saving it.
OptimizeReport optimize_model(Model& model, const OptimizeOptions& options,
                              const Simplifier& simplifier = simplify);

}  // namespace boxwright::optimizer
