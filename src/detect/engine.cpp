#include "detect/engine.h"

#include <algorithm>

#include "core/cpu_count.h"
#include "core/error.h"
#include "core/file.h"
#include "image/view.h"

namespace boxwright {

Engine::Engine(const std::filesystem::path& model, const DetectorOptions& options,
               std::optional<ForeignRunner> runner)
    : chosen_(choose_pipeline(model, options, std::move(runner))),
      threads_(options.threads == 0 ? available_cpus() : options.threads) {
  if (!options.reduced_decode || !chosen_.input) return;
  reduction_limit_ = [input = *chosen_.input](int width, int height) {
    const ImageSize seen = place_image(input, {width, height}).resized;
    return std::min(width / seen.width, height / seen.height);
  };
}

DecodedImage Engine::decode(std::span<const std::byte> encoded) const {
  return decode_reduced(encoded, reduction_limit_);
}

DecodedImage Engine::read(const std::filesystem::path& path) const {
  const auto encoded = read_file(path, limits::kImageFileBytes);
  return with_context(path.native(), [&] { return decode(encoded); });
}

Detections Engine::detect(const ImageView& image) const {
  check_view(image);
  return chosen_.pipeline->detect(image);
}

Detections Engine::detect(const DecodedImage& decoded) const {
  Detections found = detect(decoded.image.view());
  const Reduction& reduction = decoded.reduction;
  if (reduction.factor == 1) return found;
  const auto enlarge = [&](std::span<float> xy) {
    for (size_t i = 0; i < xy.size(); ++i) {
      const int offset = i % 2 == 0 ? reduction.offset_x : reduction.offset_y;
      xy[i] = xy[i] * static_cast<float>(reduction.factor) + static_cast<float>(offset);
    }
  };
  std::ranges::for_each(found.xyxy, enlarge);
  std::ranges::for_each(found.keypoints, enlarge);
  found.image_width = reduction.full_width;
  found.image_height = reduction.full_height;
  return found;
}

}  // namespace boxwright
