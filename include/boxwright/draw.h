#pragma once

#include "boxwright/detections.h"
#include "boxwright/image.h"

namespace boxwright {

/// Draws each box with its label, score and keypoints, in a colour per class.
void draw_detections(Image& image, const Detections& detections);

}  // namespace boxwright
