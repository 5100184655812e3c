#include "detect/postprocess.h"

#include <algorithm>

#include "detect/configure.h"
#include "detect/pipeline.h"

namespace boxwright {
namespace {

Head make_head(const Recipe& recipe, std::span<const TensorInfo> outputs) {
  std::vector<std::string> names;
  for (const TensorInfo& output : outputs) names.push_back(output.name);
  return {recipe.head, names, recipe.labels.size()};
}

}  // namespace

std::vector<Shape> shapes_of(std::span<const TensorInfo> outputs) {
  std::vector<Shape> shapes;
  for (const TensorInfo& output : outputs) {
    shapes.push_back(output.shape.value_or(Shape(2, kUnknownDim)));
  }
  return shapes;
}

Postprocessor::Postprocessor(Recipe recipe, std::span<const TensorInfo> outputs,
                             const DetectorOptions& options)
    : recipe_(std::move(recipe)), head_(make_head(recipe_, outputs)) {
  apply_thresholds(options, recipe_);
  recipe_.selection.classes =
      resolve_classes(options.classes, recipe_.labels, head_.check(shapes_of(outputs)));
}

void Postprocessor::check_anchors(std::span<const Shape> shapes, ImageSize input) const {
  head_.anchors(shapes, input);
}

Detections Postprocessor::operator()(std::span<const Tensor> outputs, const Transform& transform,
                                     ImageSize image) const {
  return scratches_.with_one([&](Scratch& scratch) {
    scratch.shapes.resize(outputs.size());
    std::ranges::transform(outputs, scratch.shapes.begin(), &Tensor::shape);
    const AnchorGrid anchors = head_.anchors(scratch.shapes, transform.input);
    const int64_t dropped = head_.select(outputs, recipe_.selection, scratch.candidates);
    head_.decode(outputs, anchors, scratch.candidates, scratch.objects);
    // Before NMS, because plus_one adds a pixel of the image.
    move_to_image(scratch.objects, transform);
    Detections found =
        to_detections(suppress(scratch.objects, recipe_.nms), image, recipe_.labels, recipe_.clip);
    found.dropped_candidates = dropped;
    return found;
  });
}

}  // namespace boxwright
