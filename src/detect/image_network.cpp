#include "detect/image_network.h"

#include "core/tensor.h"
#include "detect/configure.h"

namespace boxwright {

ImageNetwork::ImageNetwork(Network network, const InputSpec& spec, std::optional<ImageSize> imgsz)
    : network_(std::move(network)), spec_(resolve_input(spec, network_.inputs, imgsz)) {}

ImageNetwork::Result ImageNetwork::run(const ImageView& image, const DemandFor& demand_for) const {
  Result result{place_image(spec_, {image.width, image.height})};
  result.outputs = scratches_.with_one(
      [&](Scratch& scratch) { return run(image, result.transform, demand_for, scratch); });
  for (Tensor& output : result.outputs) {
    if (is_floating(output.type())) output = convert(output, DataType::float32);
  }
  return result;
}

std::vector<Tensor> ImageNetwork::run(const ImageView& image, const Transform& transform,
                                      const DemandFor& demand_for, Scratch& scratch) const {
  const int64_t width = transform.input.width;
  const int64_t height = transform.input.height;
  if (const int64_t size = 3 * width * height; scratch.input.size() < size) {
    scratch.input = Tensor(DataType::float32, {size});
  }
  write_input(image, spec_, transform, scratch.resizer, scratch.input.values<float>().data());

  const Tensor pixels = convert(scratch.input, network_.inputs.front().type);
  const TensorView view = view_of_pixels(pixels, 1, transform.input, *spec_.layout);
  if (!demand_for || !network_.run_on_demand) return network_.run({&view, 1});

  plan::Demand demand = demand_for(transform.input);
  const int64_t row = 3 * width;
  const int64_t bottom = transform.offset_y + transform.resized.height;
  if (transform.offset_y > 0) demand.padding.push_back({0, transform.offset_y * row, row});
  if (bottom < height) demand.padding.push_back({bottom * row, height * row, row});
  return network_.run_on_demand({&view, 1}, demand);
}

}  // namespace boxwright
