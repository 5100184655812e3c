#include "boxwright/detector.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "core/limits.h"
#include "detect/choose.h"
#include "image/resize.h"
#include "image/view.h"
#include "runner.h"

namespace boxwright::python {
namespace {

/// Height x width x channels. The Python side sees to it that each row is contiguous.
using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::device::cpu>;

ImageView image_view_of(const Pixels& pixels, PixelOrder order) {
  limits::kImageSide.check(std::max(pixels.shape(0), pixels.shape(1)), "the image");
  return {pixels.data(), static_cast<int>(pixels.shape(1)), static_cast<int>(pixels.shape(0)),
          order, pixels.stride(0)};
}

/// Hands a vector's storage to NumPy as an array of T.
template <class T, class Element>
nb::object to_array(std::vector<Element> values, std::initializer_list<size_t> shape) {
  values.reserve(1);  // An empty array still needs an address.
  const auto [kept, owner] = keep_alive(std::move(values));
  return nb::cast(nb::ndarray<nb::numpy, T>(kept->data(), shape, owner));
}

nb::object pixels_of(Image image) {
  return to_array<uint8_t>(std::move(image.pixels), {static_cast<size_t>(image.height),
                                                     static_cast<size_t>(image.width), 3});
}

nb::list to_strs(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_str(text));
  return list;
}

/// The keyword arguments of the Python class Detections.
nb::dict fields_of(Detections found) {
  const size_t count = found.size();
  const auto points = static_cast<size_t>(found.keypoint_count);
  nb::dict fields;
  fields["xyxy"] = to_array<float>(std::move(found.xyxy), {count, 4});
  fields["confidence"] = to_array<float>(std::move(found.confidence), {count});
  fields["class_id"] = to_array<int64_t>(std::move(found.class_id), {count});
  fields["labels"] = to_strs(found.labels);
  if (points > 0) {
    fields["keypoints"] = to_array<float>(std::move(found.keypoints), {count, points, 2});
  }
  if (found.has_keypoint_confidence) {
    fields["keypoint_confidence"] =
        to_array<float>(std::move(found.keypoint_confidence), {count, points});
  }
  fields["image_size"] = nb::make_tuple(found.image_width, found.image_height);
  fields["dropped_candidates"] = found.dropped_candidates;
  return fields;
}

/// boxwright::Detector, but for the runner, which only Python offers.
struct BoundDetector {
  std::unique_ptr<const Pipeline> pipeline;

  Detections operator()(const ImageView& image) const {
    check_view(image);
    return pipeline->detect(image);
  }
};

void construct_detector(BoundDetector* self, const std::filesystem::path& model,
                        const std::filesystem::path& recipe, std::optional<float> conf,
                        std::optional<float> iou, std::optional<int> max_det,
                        std::optional<std::pair<int, int>> imgsz, std::vector<std::string> classes,
                        int threads, bool float_head, nb::handle runner) {
  DetectorOptions options{recipe.string(), conf, iou, max_det, {}, std::move(classes), threads};
  options.float_head = float_head;
  if (imgsz) options.imgsz = {imgsz->first, imgsz->second};
  std::optional<ForeignRunner> foreign;
  if (!runner.is_none()) foreign = to_foreign_runner(runner);
  new (self) BoundDetector{without_gil([&] { return choose_pipeline(model, options, foreign); })};
}

}  // namespace

void bind_detector(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<PixelOrder>(module, "PixelOrder")
      .value("rgb", PixelOrder::rgb)
      .value("bgr", PixelOrder::bgr)
      .value("rgba", PixelOrder::rgba)
      .value("bgra", PixelOrder::bgra)
      .value("grey", PixelOrder::grey);

  nb::class_<BoundDetector>(module, "Detector")
      .def("__init__", construct_detector, "model"_a, "recipe"_a, "conf"_a.none(), "iou"_a.none(),
           "max_det"_a.none(), "imgsz"_a.none(), "classes"_a, "threads"_a, "float_head"_a,
           "runner"_a.none())
      .def("labels", [](const BoundDetector& self) { return to_strs(self.pipeline->labels()); })
      .def("detect", [](const BoundDetector& self, const Pixels& pixels, PixelOrder order) {
        return fields_of(without_gil([&] { return self(image_view_of(pixels, order)); }));
      });

  module.def("read_image", [](const std::filesystem::path& path) {
    return pixels_of(without_gil([&] { return read_image(path); }));
  });
  module.def("decode_image", [](const nb::bytes& encoded) {
    const std::span bytes(static_cast<const std::byte*>(encoded.data()), encoded.size());
    return pixels_of(without_gil([&] { return decode_image(bytes); }));
  });
  module.def("resize", [](const nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig,
                                            nb::device::cpu>& pixels,
                          int width, int height, bool area) {
    return pixels_of(resize_image(image_view_of(Pixels(pixels), PixelOrder::rgb), width, height,
                                  area ? Interpolation::area : Interpolation::linear));
  });
}

}  // namespace boxwright::python
