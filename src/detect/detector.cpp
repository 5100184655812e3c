#include "boxwright/detector.h"

#include "detect/choose.h"
#include "image/view.h"

namespace boxwright {

struct Detector::State {
  std::unique_ptr<const Pipeline> pipeline;
};

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options)
    : state_(std::make_shared<const State>(State{choose_pipeline(model, options)})) {}

Detections Detector::operator()(const ImageView& image) const {
  check_view(image);
  return state_->pipeline->detect(image);
}

Detections Detector::operator()(const std::filesystem::path& image) const {
  return (*this)(read_image(image).view());
}

const std::vector<std::string>& Detector::labels() const { return state_->pipeline->labels(); }

}  // namespace boxwright
