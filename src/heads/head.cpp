#include "heads/head.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "heads/scores.h"

namespace boxwright {
namespace {

bool ranks_before(const Candidate& a, const Candidate& b) {
  if (a.score != b.score) return a.score > b.score;
  return a.anchor != b.anchor ? a.anchor < b.anchor : a.class_id < b.class_id;
}

/// Decodes the values that belong to one anchor.
class BoxDecoder {
 public:
  BoxDecoder(const BoxSpec& spec, const Anchor& anchor, ImageSize input)
      : spec_(spec), frame_(anchor) {
    if (spec.units == BoxUnits::anchor) return;
    frame_.width = spec.units == BoxUnits::input ? input.width : 1;
    frame_.height = spec.units == BoxUnits::input ? input.height : 1;
  }

  Keypoint point(const float* xy) const {
    return {frame_.x + xy[0] * spec_.variances[0] * frame_.width,
            frame_.y + xy[1] * spec_.variances[0] * frame_.height};
  }

  Box box(const float* values) const {
    const auto [x, y] = point(values);
    if (spec_.coding == BoxCoding::corners) {
      const auto [right, bottom] = point(values + 2);
      return {x, y, right, bottom};
    }
    const float half_width = size(values[2]) * frame_.width / 2;
    const float half_height = size(values[3]) * frame_.height / 2;
    return {x - half_width, y - half_height, x + half_width, y + half_height};
  }

 private:
  float size(float value) const {
    value *= spec_.variances[1];
    return spec_.coding == BoxCoding::center_size ? std::exp(value) : value;
  }

  const BoxSpec& spec_;
  /// The origin and the unit of length.
  Anchor frame_;
};

}  // namespace

Head::Head(HeadSpec spec, std::span<const std::string> output_names, size_t label_count)
    : spec_(std::move(spec)),
      label_count_(label_count),
      boxes_("boxes", spec_.boxes.field, output_names),
      scores_("scores", spec_.scores.field, output_names) {
  if (spec_.objectness) objectness_.emplace("objectness", spec_.objectness->field, output_names);
  if (spec_.keypoints) keypoints_.emplace("keypoints", spec_.keypoints->field, output_names);
}

int64_t Head::check(std::span<const Shape> shapes) const {
  const BoundField::Extent scores = scores_.measure(shapes);
  const auto expect_columns = [&](const BoundField& field, int64_t columns) {
    const BoundField::Extent extent = field.measure(shapes);
    if (extent.columns != kUnknownDim && extent.columns != columns) {
      fail("{} has {} columns, but needs {}", field.describe(shapes), extent.columns, columns);
    }
    if (extent.rows != kUnknownDim && scores.rows != kUnknownDim && extent.rows != scores.rows) {
      fail("{} has {} rows, but {} has {}", field.describe(shapes), extent.rows,
           scores_.describe(shapes), scores.rows);
    }
    // Equal totals would hide outputs that are listed in different orders.
    if (extent.rows_per_output.size() == scores.rows_per_output.size() &&
        std::min(extent.rows, scores.rows) != kUnknownDim &&
        extent.rows_per_output != scores.rows_per_output) {
      fail("{} and {} must list their levels in the same order", field.describe(shapes),
           scores_.describe(shapes));
    }
  };
  expect_columns(boxes_, 4);
  if (objectness_) expect_columns(*objectness_, 1);
  if (keypoints_) expect_columns(*keypoints_, int64_t{2} * spec_.keypoints->count);

  if (scores.columns == kUnknownDim) return kUnknownDim;
  const std::optional<int> background = spec_.scores.background;
  if (background && (*background >= scores.columns || scores.columns == 1)) {
    fail("{} has too few columns for a background at {} and a class", scores_.describe(shapes),
         *background);
  }
  const int64_t classes = scores.columns - (background ? 1 : 0);
  if (label_count_ != 0 && static_cast<size_t>(classes) != label_count_) {
    fail("{} has {} classes{}, but labels names {}", scores_.describe(shapes), classes,
         background ? " besides the background" : "", label_count_);
  }
  return classes;
}

AnchorGrid Head::anchors(std::span<const Shape> shapes, ImageSize input) const {
  check(shapes);
  return with_context(
      [&] { return scores_.describe(shapes); },
      [&] { return AnchorGrid(spec_.anchors, input, scores_.measure(shapes).rows_per_output); });
}

int64_t Head::select(std::span<const Tensor> outputs, const Selection& selection,
                     std::vector<Candidate>& candidates) const {
  candidates.clear();
  const ClassScorer scorer(spec_.scores, scores_.columns(outputs), selection);
  if (objectness_) {
    // Class scores are at most 1, so objectness alone rules out nearly every row.
    const ScoreActivation activation = spec_.objectness->activation;
    const float floor = raw_floor(activation, selection.threshold);
    objectness_->for_each_row(outputs, [&](int64_t anchor, const float* value) {
      if (!(*value > floor)) return;
      const float objectness = activation == ScoreActivation::none ? *value : sigmoid(*value);
      scorer.score(anchor, scores_.row(outputs, anchor), objectness, candidates);
    });
  } else {
    scores_.for_each_row(outputs, [&](int64_t anchor, const float* values) {
      if (scorer.may_pass(values)) scorer.score(anchor, values, 1, candidates);
    });
  }

  const int64_t dropped = std::max<int64_t>(std::ssize(candidates) - selection.max_candidates, 0);
  std::ranges::nth_element(candidates, candidates.end() - dropped, ranks_before);
  candidates.resize(candidates.size() - dropped);
  std::ranges::sort(candidates, ranks_before);
  return dropped;
}

void Head::decode(std::span<const Tensor> outputs, const AnchorGrid& anchors,
                  std::span<const Candidate> candidates, Objects& objects) const {
  objects.boxes.clear();
  objects.scores.clear();
  objects.class_ids.clear();
  objects.keypoints.clear();
  objects.keypoint_count = keypoints_ ? spec_.keypoints->count : 0;
  for (const Candidate& candidate : candidates) {
    const BoxDecoder decoder(spec_.boxes, anchors[candidate.anchor], anchors.input());
    objects.boxes.push_back(decoder.box(boxes_.row(outputs, candidate.anchor)));
    objects.scores.push_back(candidate.score);
    objects.class_ids.push_back(candidate.class_id);
    if (!keypoints_) continue;
    const float* values = keypoints_->row(outputs, candidate.anchor);
    for (int k = 0; k < objects.keypoint_count; ++k) {
      objects.keypoints.push_back(decoder.point(values + 2 * k));
    }
  }
}

}  // namespace boxwright
