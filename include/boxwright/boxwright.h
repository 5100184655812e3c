#pragma once

#include "boxwright/detections.h"
#include "boxwright/detector.h"
#include "boxwright/draw.h"
#include "boxwright/error.h"
#include "boxwright/head.h"
#include "boxwright/image.h"
#include "boxwright/ops.h"
#include "boxwright/optimize.h"
#include "boxwright/session.h"
#include "boxwright/ssd.h"
#include "boxwright/tensor.h"
#include "boxwright/version.h"
