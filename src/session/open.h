#pragma once

#include <string>

#include "boxwright/session.h"
#include "formats/part.h"
#include "graph/model.h"

namespace boxwright {

/// A session for a model that is already loaded, and perhaps edited. Errors start with `name`.
InferenceSession open_session(Model model, const std::string& name, const SessionOptions& options);

}  // namespace boxwright
