#include "optimize/end_to_end/check.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/limits.h"
#include "core/tensor.h"
#include "detect/network.h"
#include "detect/postprocess.h"
#include "optimize/end_to_end/wrap.h"
#include "optimize/opset.h"
#include "optimize/pipeline.h"
#include "optimize/sample.h"
#include "optimize/trials.h"
#include "session/open.h"

namespace boxwright::optimizer::end_to_end {
namespace {

/// Noise holds no objects, so one trial lets this many of the best candidates through regardless.
constexpr int kTrialCandidates = 200;

[[noreturn]] void report_fault(std::string_view what, ImageSize image) {
  fail(ErrorKind::unsupported,
       "on a seeded {}x{} image, the end-to-end graph {}; nothing was written. Please report this "
       "bug in boxwright",
       image.width, image.height, what);
}

/// The export, with the network's input and then its outputs after its own results.
InferenceSession open_with_seams(const Model& network, const Recipe& recipe) {
  Model model{network.graph.clone(), network.opsets};
  const Seams seams = wrap(model.graph, recipe);
  std::vector<Value*> inner{seams.input};
  inner.insert(inner.end(), seams.outputs.begin(), seams.outputs.end());
  for (size_t i = 0; i < inner.size(); ++i) {
    model.graph.add_output({fmt::format("seam {}", i), inner[i], {}, inner[i]->type});
  }
  model.graph.remove_unused();
  model.graph.remove_unused_inputs();
  convert_to_opset(model.graph, model.opsets.at(""));
  model.graph = read_back(model);
  return open_session(std::move(model), "the end-to-end graph", {});
}

/// A row per object: its class, its score, its corners, and its keypoints' values.
using Rows = std::vector<std::vector<float>>;

Rows rows_of(const Detections& found) {
  Rows rows;
  for (size_t i = 0; i < found.size(); ++i) {
    auto& row =
        rows.emplace_back(std::vector{static_cast<float>(found.class_id[i]), found.confidence[i]});
    row.insert(row.end(), found.xyxy[i].begin(), found.xyxy[i].end());
    for (size_t k = i * found.keypoint_count; k < (i + 1) * found.keypoint_count; ++k) {
      row.insert(row.end(), found.keypoints[k].begin(), found.keypoints[k].end());
      if (!found.keypoint_confidence.empty()) row.push_back(found.keypoint_confidence[k]);
    }
  }
  return rows;
}

Rows rows_of(std::span<const Tensor> results) {
  Rows rows(results[1].size());
  for (const size_t position : {2, 1, 0, 3}) {
    if (position >= results.size() || rows.empty()) continue;
    const auto values = to_vector<float>(results[position]);
    const size_t each = values.size() / rows.size();
    for (size_t i = 0; i < values.size(); ++i) rows[i / each].push_back(values[i]);
  }
  return rows;
}

/// Rounding can reorder scores that are all but equal, and so change what NMS keeps near them. A
/// fault changes far more.
bool mostly_within(const Rows& rows, const Rows& others, bool has_scores) {
  const auto is_close = [](float a, float b) {
    return a == b || std::abs(a - b) <= 1e-3F + 1e-4F * std::abs(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  const auto is_stray = [&](const std::vector<float>& row) {
    const auto is_same = [&](const auto& other) {
      return std::ranges::equal(row, other, is_close);
    };
    const auto is_tied = [&](const auto& other) {
      return std::abs(other[1] - row[1]) <= 1e-6F * row[1];
    };
    return std::ranges::none_of(others, is_same) &&
           (!has_scores || std::ranges::count_if(others, is_tied) <= 1);
  };
  return std::ranges::count_if(rows, is_stray) <= (has_scores ? 1 + std::ssize(rows) / 10 : 0);
}

void compare_input(const ImageView& image, const InputSpec& spec, const Transform& transform,
                   const Tensor& got) {
  Tensor pixels(DataType::float32, {transform.input.height, transform.input.width, 3});
  RowResizer resizer;
  write_input(image, spec, transform, resizer, pixels.values<float>().data());
  const Tensor want = Tensor::copy_of(view_of_pixels(pixels, 1, transform.input, *spec.layout));
  if (const auto difference =
          describe_difference(got, Sample::of_input(convert(want, got.type())))) {
    report_fault("gives the network an input that " + *difference, {image.width, image.height});
  }
}

std::optional<std::string> run_trial(const Model& network, const Recipe& recipe, ImageSize size,
                                     std::mt19937& random) {
  const Tensor pixels = random_values(DataType::uint8, {1, size.height, size.width, 3}, {}, random);
  std::vector<Tensor> all;
  const Transform transform = place_image(recipe.input, size);
  try {
    limits::kSeededElements.check(uint64_t{3} * transform.input.width * transform.input.height,
                                  "the network's input");
    all = open_with_seams(network, recipe).run(std::array{pixels.view()});
  } catch (const Error& error) {
    // A recipe that does not fit the network is as wrong here as in a Detector.
    if (error.kind() == ErrorKind::invalid_input) throw;
    return error.what();
  }
  const size_t result_count = recipe.head.keypoints ? 4 : 3;
  compare_input({pixels.values<uint8_t>().data(), size.width, size.height}, recipe.input, transform,
                all[result_count]);

  std::vector<TensorInfo> infos;
  for (const Port& port : network.graph.outputs()) infos.push_back({port.name});
  const Postprocessor postprocess(recipe, infos, {});
  const Rows want = rows_of(postprocess(std::span(all).subspan(result_count + 1), transform, size));
  const Rows got = rows_of(std::span(all).first(result_count));
  const bool has_scores = recipe.head.scores.has_value();
  if (!mostly_within(want, got, has_scores) || !mostly_within(got, want, has_scores)) {
    report_fault(fmt::format("and Detector find different boxes ({} and {} of them)", got.size(),
                             want.size()),
                 size);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> check_export(const Model& network, const Recipe& recipe) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  if (auto gap = run_trial(network, recipe, {333, 171}, random)) return gap;
  Recipe lenient = recipe;
  lenient.selection.threshold = lenient.built_in.conf;
  lenient.selection.max_candidates = std::min(recipe.selection.max_candidates, kTrialCandidates);
  return run_trial(network, lenient, {403, 437}, random);
}

}  // namespace boxwright::optimizer::end_to_end
