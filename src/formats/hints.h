#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace boxwright {

/// What a TFLite file says about being a detector. It travels in the model's metadata, so that it
/// outlives `optimize`.
struct DetectorHints {
  /// The network wants (pixel - mean) / divisor.
  struct Normalization {
    std::array<float, 3> mean;
    std::array<float, 3> divisor;
  };

  /// A TFLite_Detection_PostProcess, which is spelled out in the graph.
  struct PostProcess {
    /// The tensors on which it selects: [1, N, 4] as y1, x1, y2, x2 from 0 to 1, and
    /// [1, N, classes] without a background.
    std::string boxes;
    std::string scores;
    float conf = 0;
    float iou = 0;
    int64_t max_det = 0;
    /// Whether each class is suppressed apart. Otherwise a box has only its best class.
    bool per_class = false;
  };

  std::vector<std::string> labels;
  std::optional<Normalization> normalization;
  std::optional<PostProcess> post_process;

  static DetectorHints from_metadata(const std::map<std::string, std::string>& metadata);
  std::map<std::string, std::string> to_metadata() const;
};

/// The lines of a label file, without the spaces around them or blank lines at its end.
std::vector<std::string> split_labels(std::string_view bytes);

}  // namespace boxwright
