#include "detect/single_network.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "detect/feeds.h"
#include "detect/image_network.h"
#include "detect/postprocess.h"

namespace boxwright {
namespace {

std::vector<TensorInfo> trusted_outputs(const Network& network) {
  std::vector<TensorInfo> outputs = network.outputs;
  for (TensorInfo& output : outputs) {
    if (!network.outputs_are_inferred) output.shape.reset();
  }
  return outputs;
}

class SingleNetwork final : public Pipeline {
 public:
  SingleNetwork(std::string context, Network network, const Recipe& recipe,
                const DetectorOptions& options)
      : context_(std::move(context)),
        network_(with_feeds(std::move(network), recipe, options), recipe.input, options.imgsz),
        postprocess_(recipe, trusted_outputs(network_.network()), options) {
    const InputSpec& input = network_.spec();
    const std::vector<Shape> shapes = shapes_of(network_.network().outputs);
    if (!std::ranges::all_of(shapes, is_static) || !input.size) return;
    if (network_.network().outputs_are_inferred) {
      postprocess_.check_anchors(shapes, padded_size(input, *input.size));
    }
    if (options.imgsz && recipe.input.size) refuse_baked_priors(*options.imgsz, *recipe.input.size);
  }

  Detections detect(const ImageView& image) const override {
    const ImageNetwork::Result result = network_.run(image);
    return with_context(context_, [&] {
      return postprocess_(result.outputs, result.transform, {image.width, image.height});
    });
  }

  const std::vector<std::string>& labels() const override { return postprocess_.recipe().labels; }

 private:
  /// An input of open size, with boxes that the graph decodes into a fixed number of rows, has
  /// priors for one size baked in. Swapped sides would run, and give wrong boxes.
  void refuse_baked_priors(ImageSize asked, ImageSize trusted) const {
    const auto& shape = network_.network().inputs.front().shape;
    const bool has_anchors = !postprocess_.recipe().head.anchors.levels.empty();
    if (has_anchors || (shape && (*shape)[2] != kUnknownDim)) return;
    if (asked.width == trusted.width && asked.height == trusted.height) return;
    fail(
        "imgsz is {}x{}, but the model decodes a fixed set of boxes, made for {}x{}; if it really "
        "takes any size, change input.width and input.height in the recipe",
        asked.width, asked.height, trusted.width, trusted.height);
  }

  /// Names the model and the recipe, since either may be at fault when they disagree.
  std::string context_;
  ImageNetwork network_;
  Postprocessor postprocess_;
};

}  // namespace

std::unique_ptr<Pipeline> make_single_network(ModelSource& source, const Recipe& recipe,
                                              const DetectorOptions& options) {
  Network network = source.open();
  const std::string context = fmt::format("{} with {}", source.name(), recipe.source);
  return with_context(context, [&] {
    return std::make_unique<SingleNetwork>(context, std::move(network), recipe, options);
  });
}

}  // namespace boxwright
