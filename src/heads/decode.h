#pragma once

#include "heads/anchors.h"
#include "heads/objects.h"
#include "heads/spec.h"
#include "heads/table.h"

// One anchor's values to pixels of the network's input.

namespace boxwright {

Box decode_box(const BoxSpec& spec, Row values, const Anchor& anchor, ImageSize input);

/// Appends the keypoints, and their confidences if they have any.
void decode_keypoints(const KeypointSpec& spec, Row values, const Anchor& anchor, ImageSize input,
                      Objects& objects);

}  // namespace boxwright
