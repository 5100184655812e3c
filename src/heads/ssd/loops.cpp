#include "heads/ssd/loops.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "heads/ssd/loops.cpp"
#include <hwy/foreach_target.h>  // Re-includes this file per target, so it precedes highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace boxwright::ssd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMostLanes>;
using Ints = hn::RebindToSigned<Floats>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats{}));

HWY_INLINE void append_passing(hn::Vec<Floats> scores, hn::Vec<Ints> positions,
                               hn::Mask<Floats> passing, Selected selected, int64_t& count) {
  if (hn::AllFalse(Floats{}, passing)) return;
  hn::CompressStore(positions, hn::RebindMask(Ints{}, passing), Ints{}, selected.positions + count);
  count += hn::CompressStore(scores, passing, Floats{}, selected.scores + count);
}

int64_t select_scores(const float* scores, int64_t priors, std::span<const float> floors,
                      Selected selected) {
  const Floats d;
  const int64_t classes = std::ssize(floors);
  // A vector may start at any class and run on into the next priors.
  std::vector<float> repeated(classes + kLanes);
  for (int64_t i = 0; i < std::ssize(repeated); ++i) repeated[i] = floors[i % classes];
  const float* floor_from = repeated.data();

  const int64_t size = priors * classes;
  const int64_t advance = kLanes % classes;
  const auto lane_numbers = hn::Iota(Ints{}, 0);
  int64_t count = 0;
  int64_t position = 0;
  int64_t first_class = 0;
  for (; position + kLanes <= size; position += kLanes) {
    const auto score = hn::LoadU(d, scores + position);
    append_passing(score, hn::Add(lane_numbers, hn::Set(Ints{}, static_cast<int32_t>(position))),
                   hn::Gt(score, hn::LoadU(d, floor_from + first_class)), selected, count);
    first_class += advance;
    first_class -= first_class >= classes ? classes : 0;
  }
  for (; position < size; ++position) {
    selected.scores[count] = scores[position];
    selected.positions[count] = static_cast<int32_t>(position);
    count += scores[position] > floor_from[first_class++] ? 1 : 0;
  }
  return count;
}

/// SoftmaxExp::of(), step for step.
HWY_INLINE hn::Vec<Floats> softmax_exp(hn::Vec<Floats> x) {
  using Exp = SoftmaxExp;
  const Floats d;
  const auto lowest = hn::Set(d, Exp::kLowest);
  const auto rounder = hn::Set(d, Exp::kRounder);
  const auto bounded = hn::IfThenElseZero(hn::Ge(x, lowest), x);
  const auto n = hn::Sub(hn::Add(hn::Mul(bounded, hn::Set(d, Exp::kLog2E)), rounder), rounder);
  const auto r = hn::Sub(hn::Sub(x, hn::Mul(n, hn::Set(d, Exp::kLn2High))),
                         hn::Mul(n, hn::Set(d, Exp::kLn2Low)));
  auto series = hn::Set(d, Exp::coefficient(Exp::kDegree));
#pragma GCC unroll 8
  for (int power = Exp::kDegree - 1; power >= 0; --power) {
    series = hn::Add(hn::Mul(series, r), hn::Set(d, Exp::coefficient(power)));
  }
  const auto scale = hn::ShiftLeft<23>(hn::Add(hn::ConvertTo(Ints{}, n), hn::Set(Ints{}, 127)));
  return hn::IfThenZeroElse(hn::Lt(x, lowest), hn::Mul(series, hn::BitCast(d, scale)));
}

int64_t select_softmax(const float* logits, int64_t priors, std::span<const float> floors,
                       Selected selected) {
  const Floats d;
  const Ints di;
  const auto classes = static_cast<int32_t>(floors.size());
  // A lane is a prior, so that sums run in the order of the classes whatever the vector's width.
  std::vector<float> scratch(classes * kLanes);
  float* columns = scratch.data();
  int64_t count = 0;
  for (int64_t first = 0; first < priors; first += kLanes) {
    const auto last = hn::Set(di, static_cast<int32_t>(priors - 1));
    const auto starts =
        hn::Mul(hn::Min(hn::Iota(di, static_cast<int32_t>(first)), last), hn::Set(di, classes));
    auto peak = hn::GatherIndex(d, logits, starts);
    for (int32_t c = 0; c < classes; ++c) {
      const auto logit = hn::GatherIndex(d, logits + c, starts);
      hn::StoreU(logit, d, columns + c * kLanes);
      peak = hn::IfThenElse(hn::Gt(logit, peak), logit, peak);
    }
    auto total = hn::Zero(d);
    for (int32_t c = 0; c < classes; ++c) {
      const auto power = softmax_exp(hn::Sub(hn::LoadU(d, columns + c * kLanes), peak));
      hn::StoreU(power, d, columns + c * kLanes);
      total = hn::Add(total, power);
    }
    const auto inside = hn::FirstN(d, std::min(kLanes, priors - first));
    for (int32_t c = 0; c < classes; ++c) {
      const auto score = hn::Div(hn::LoadU(d, columns + c * kLanes), total);
      append_passing(score, hn::Add(starts, hn::Set(di, c)),
                     hn::And(inside, hn::Gt(score, hn::Set(d, floors[c]))), selected, count);
    }
  }
  return count;
}

bool any_overlap(const float* blocks, int64_t count, const Corners& box, float threshold) {
  const Floats d;
  for (int64_t first = 0; first < count; first += kLanes) {
    const float* from = blocks + first / kMostLanes * 4 * kMostLanes + first % kMostLanes;
    const auto x1 = hn::LoadU(d, from);
    const auto y1 = hn::LoadU(d, from + kMostLanes);
    const auto x2 = hn::LoadU(d, from + 2 * kMostLanes);
    const auto y2 = hn::LoadU(d, from + 3 * kMostLanes);
    const auto width = hn::Sub(hn::Min(x2, hn::Set(d, box.x2)), hn::Max(x1, hn::Set(d, box.x1)));
    const auto height = hn::Sub(hn::Min(y2, hn::Set(d, box.y2)), hn::Max(y1, hn::Set(d, box.y1)));
    const auto shared = hn::Mul(width, height);
    const auto areas = hn::Add(hn::Set(d, area(box)), hn::Mul(hn::Sub(x2, x1), hn::Sub(y2, y1)));
    const auto above = hn::Gt(hn::Div(shared, hn::Sub(areas, shared)), hn::Set(d, threshold));
    const auto meeting = hn::Gt(hn::Min(width, height), hn::Zero(d));
    if (!hn::AllFalse(d, hn::And(meeting, above))) return true;
  }
  return false;
}

}  // namespace boxwright::ssd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxwright::ssd {

HWY_EXPORT(select_scores);
HWY_EXPORT(select_softmax);
HWY_EXPORT(any_overlap);

int64_t select_scores(const float* scores, int64_t priors, std::span<const float> floors,
                      Selected selected) {
  return HWY_DYNAMIC_DISPATCH(select_scores)(scores, priors, floors, selected);
}

int64_t select_softmax(const float* logits, int64_t priors, std::span<const float> floors,
                       Selected selected) {
  return HWY_DYNAMIC_DISPATCH(select_softmax)(logits, priors, floors, selected);
}

void KeptBoxes::add(const Corners& box) {
  const int64_t lane = count_++ % kMostLanes;
  if (lane == 0) blocks_.resize(blocks_.size() + 4 * kMostLanes);
  float* to = &blocks_[blocks_.size() - 4 * kMostLanes + lane];
  to[0] = box.x1;
  to[kMostLanes] = box.y1;
  to[2 * kMostLanes] = box.x2;
  to[3 * kMostLanes] = box.y2;
}

bool KeptBoxes::overlaps(const Corners& box, float threshold) const {
  return HWY_DYNAMIC_DISPATCH(any_overlap)(blocks_.data(), count_, box, threshold);
}

}  // namespace boxwright::ssd
#endif
