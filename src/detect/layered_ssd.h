#pragma once

#include <memory>

#include "detect/model_source.h"
#include "detect/pipeline.h"
#include "recipe/ssd_xml.h"

namespace boxwright {

/// A network that ends in raw per-layer heads, with what an XML configuration says of the rest.
std::unique_ptr<Pipeline> make_layered_ssd(ModelSource& source, SsdConfiguration configuration,
                                           const DetectorOptions& options);

}  // namespace boxwright
