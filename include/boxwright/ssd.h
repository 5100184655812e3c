#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "boxwright/tensor.h"

/// SSD's post-processing, for callers who hold a network's raw outputs. Names, defaults and class
/// numbers are Caffe's, so the background counts as a class.
namespace boxwright::ssd {

/// The priors of one feature map.
struct PriorBoxSpec {
  int64_t grid_h = 0;
  int64_t grid_w = 0;
  int64_t img_h = 0;
  int64_t img_w = 0;

  std::vector<float> min_size = {};
  /// None, or one for each min_size.
  std::vector<float> max_size = {};
  std::vector<float> aspect_ratio = {};
  /// One value or four. None means 0.1.
  std::vector<float> variance = {};
  bool flip = true;
  bool clip = false;
  float offset = 0.5F;
  /// Pixels from one cell to the next. 0 divides the image by the grid.
  float step_h = 0;
  float step_w = 0;
};

/// Caffe's PriorBox. The result is float32 [2, P, 4]: the corners of each prior as fractions of the
/// image, then its variances.
Tensor prior_box(const PriorBoxSpec& spec);

/// Numbered as in Caffe.
enum class CodeType { corner = 1, center_size = 2, corner_size = 3 };

struct DetectionOutputSpec {
  /// With the background. 0 takes it from the shape of `conf`.
  int64_t num_classes = 0;
  bool share_location = true;
  /// -1 if there is none.
  int64_t background_label_id = 0;
  CodeType code_type = CodeType::corner;
  bool variance_encoded_in_target = false;
  float confidence_threshold = std::numeric_limits<float>::lowest();
  float nms_threshold = 0.3F;
  /// While nms_threshold is above 0.5, each kept box multiplies it by this.
  float eta = 1;
  /// The most boxes of a class that enter NMS, and of an image that leave it. -1 is no limit.
  int64_t top_k = -1;
  int64_t keep_top_k = -1;
  /// Whether `conf` holds logits, to which Caffe would apply a Softmax layer first.
  bool softmax = false;
  /// OpenCV's addition: clamps boxes to [0, 1] before NMS.
  bool clip = false;
};

/// Caffe's DetectionOutput. `loc` is [N, P, 4], or [N, P, C, 4] without share_location, and `conf`
/// is [N, P, C]; either may be flattened after N. `priors` and `variances` are [P, 4] or flat.
///
/// The result is float32 [D, 7]: image, class, score, x1, y1, x2, y2, ordered by image, class and
/// falling score. Ties go to the lower class, then the lower prior. If no image has a detection,
/// each gets one row of its number and six -1.
Tensor detection_output(const TensorView& loc, const TensorView& conf, const TensorView& priors,
                        const TensorView& variances, const DetectionOutputSpec& spec);

class LayeredHead;

/// SSD in fixed point with a unit of 4096, bit for bit as NNIE- and MIGraphX-style code computes
/// it. Many threads may share one.
class FixedPointSsd {
 public:
  /// Reads such code's configuration file. `detector` names the element to read, such as
  /// "DetectorRetinaFace", if the file describes several SSDs.
  static FixedPointSsd from_xml(const std::filesystem::path& path, std::string_view detector = {});

  /// `heads` are loc and conf of the first layer, then of the next: NCHW with a batch of one, and
  /// before any softmax. Floats are quantised here; integers count 4096ths already.
  ///
  /// The result is int32 [D, 6]: class, score, x1, y1, x2, y2 in pixels of the network's input,
  /// ordered by class and falling score.
  Tensor detect(std::span<const TensorView> heads) const;

  /// Takes the rows of detect() to an image of this size, with that code's rounding. The result is
  /// int32 [D, 6]: class, score, x, y, width, height, best score first.
  Tensor rectangles(const TensorView& rows, int image_width, int image_height) const;

 private:
  explicit FixedPointSsd(std::shared_ptr<const LayeredHead> head) : head_(std::move(head)) {}

  std::shared_ptr<const LayeredHead> head_;
};

}  // namespace boxwright::ssd
