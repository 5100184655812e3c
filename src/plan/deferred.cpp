#include "plan/deferred.h"

#include <algorithm>
#include <ranges>

#include "core/strided.h"

namespace boxwright::plan {
namespace {

constexpr double kLeastDeferredShare = 0.03;
/// Every run looks at each pair of them.
constexpr size_t kMostDeferredSteps = 256;

/// Which output the run lies in, and where it starts there.
std::pair<size_t, int64_t> locate(const ElementRun& run, std::span<const Tensor> outputs) {
  for (size_t i = 0;; ++i) {
    const auto values = outputs[i].values<float>();
    if (std::less_equal()(values.data(), run.first) &&
        std::less()(run.first, values.data() + values.size())) {
      return {i, run.first - values.data()};
    }
  }
}

/// Per output, a flag for each element that is always needed.
std::vector<std::vector<bool>> flag_needed(const Program& program, const Demand& demand) {
  std::vector<Tensor> outputs;
  std::vector<std::vector<bool>> flags;
  outputs.reserve(program.output_types.size());
  flags.reserve(program.output_types.size());
  for (const TensorType& type : program.output_types) {
    flags.emplace_back(outputs.emplace_back(type.element, *type.shape).size());
  }
  for (const ElementRun& run : demand.always(outputs)) {
    const auto [output, start] = locate(run, outputs);
    for (int64_t i = 0; i < run.count; ++i) flags[output][start + i * run.stride] = true;
  }
  return flags;
}

bool touches_any(const View& view, const std::vector<bool>& flags) {
  bool touches = false;
  const StridedLoop loop(view.shape, {view.strides});
  loop.for_each_block(0, loop.size(), [&](const StridedLoop::Block& block) {
    for (int64_t row = 0; row < block.rows.size && !touches; ++row) {
      const int64_t start = view.offset + block.offsets[0] + row * block.rows.strides[0];
      for (int64_t i = 0; i < block.columns.size; ++i)
        touches |= flags[start + i * block.columns.strides[0]];
    }
  });
  return touches;
}

/// The cells that one step has been asked for so far.
class WantedCells {
 public:
  explicit WantedCells(const MapWork& map)
      : whole_{{0, map.height()}, {0, map.width()}}, is_batch_(map.out.shape[0] > 1) {}

  const std::vector<cpu::Rect>& rects() const { return rects_; }
  bool is_whole() const { return is_whole_; }

  void add_all() {
    rects_ = {whole_};
    is_whole_ = true;
  }

  /// Rectangles that touch become their bounding box.
  void add(cpu::Rect rect) {
    if (is_whole_ || rect.y.size() <= 0 || rect.x.size() <= 0) return;
    const auto touch = [](cpu::Range a, cpu::Range b) {
      return a.begin <= b.end && b.begin <= a.end;
    };
    const auto span = [](cpu::Range a, cpu::Range b) {
      return cpu::Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
    };
    while (true) {
      const auto other = std::ranges::find_if(rects_, [&](const cpu::Rect& known) {
        return touch(known.y, rect.y) && touch(known.x, rect.x);
      });
      if (other == rects_.end()) break;
      rect = {span(other->y, rect.y), span(other->x, rect.x)};
      rects_.erase(other);
    }
    rects_.push_back(rect);
    // A rectangle costs more than its cells: its edges fill no whole tile, and it fetches the
    // weights.
    constexpr int64_t kMargin = 4;
    int64_t cost = 0;
    for (const auto& [y, x] : rects_) cost += (y.size() + kMargin) * (x.size() + kMargin);
    if (is_batch_ || cost > whole_.y.size() * whole_.x.size()) add_all();
  }

 private:
  cpu::Rect whole_;
  bool is_batch_;
  bool is_whole_ = false;
  std::vector<cpu::Rect> rects_;
};

/// Finds the cells of a view behind elements of its buffer.
class CellFinder {
 public:
  explicit CellFinder(const View& view) : view_(view), order_(view.order()), last_(view.offset) {
    // The axes must nest for division to undo them.
    for (size_t k = order_.size(); k-- > 0;) {
      const int64_t axis = order_[k];
      is_invertible_ &= view.shape[axis] == 1 || view.strides[axis] > last_ - view.offset;
      last_ += (view.shape[axis] - 1) * view.strides[axis];
    }
  }

  void add_cells(int64_t start, const ElementRun& run, WantedCells& cells) const {
    if (!is_invertible_) return cells.add_all();
    if (start > last_ || start + (run.count - 1) * run.stride < view_.offset) return;
    for (int64_t i = 0; i < run.count && !cells.is_whole(); ++i) {
      int64_t rest = start + i * run.stride - view_.offset;
      if (rest < 0) continue;
      std::array<int64_t, 4> at{};
      for (const int64_t axis : order_) {
        if (view_.shape[axis] == 1) continue;
        at[axis] = std::min(rest / view_.strides[axis], view_.shape[axis] - 1);
        rest -= at[axis] * view_.strides[axis];
      }
      if (rest != 0) continue;
      cells.add({{at[2], at[2] + 1}, {at[3], at[3] + 1}});
      if (run.stride == view_.strides[1])
        i += view_.shape[1] - 1 - at[1];  // The same cell's others.
    }
  }

 private:
  const View& view_;
  AxisOrder order_;
  int64_t last_;
  bool is_invertible_ = true;
};

}  // namespace

void defer_steps(Program& program, const Demand& demand) {
  const std::vector<std::vector<bool>> flags = flag_needed(program, demand);
  std::vector<bool> is_read(program.buffers.size());
  std::vector<Step> now;
  std::vector<Step> later;
  double work = 0;
  double deferred_work = 0;
  for (const Step& step : std::views::reverse(program.steps)) {
    work += step.work;
    if (step.map == nullptr) {
      for (const BufferId buffer : step.buffers) is_read[buffer] = true;
    } else if (const View& out = step.map->out;
               is_read[out.buffer] ||
               (out.buffer < flags.size() && touches_any(out, flags[out.buffer]))) {
      for (const View& input : step.map->inputs) is_read[input.buffer] = true;
    } else {
      deferred_work += step.work;
      later.push_back(step);
      continue;
    }
    now.push_back(step);
  }
  if (deferred_work < kLeastDeferredShare * work || later.size() > kMostDeferredSteps) return;
  program.steps.assign(now.rbegin(), now.rend());
  program.steps.insert(program.steps.end(), later.rbegin(), later.rend());
  program.deferred_steps = later.size();
}

std::vector<std::vector<cpu::Rect>> cells_behind(const Program& program,
                                                 std::span<const Tensor> outputs,
                                                 std::span<const ElementRun> wanted) {
  const auto steps = std::span(program.steps).last(program.deferred_steps);
  std::vector<WantedCells> cells;
  for (const Step& step : steps) {
    const View& out = step.map->out;
    WantedCells& own = cells.emplace_back(*step.map);
    if (out.buffer >= outputs.size()) continue;
    const CellFinder finder(out);
    for (const ElementRun& run : wanted) {
      const auto [output, start] = locate(run, outputs);
      if (output == out.buffer) finder.add_cells(start, run, own);
    }
  }

  std::vector<std::vector<cpu::Rect>> rects(steps.size());
  for (size_t reader = steps.size(); reader-- > 0;) {
    const MapWork& map = *steps[reader].map;
    rects[reader] = cells[reader].rects();
    for (size_t input = 0; input < map.inputs.size() && !rects[reader].empty(); ++input) {
      for (size_t writer = 0; writer < reader; ++writer) {
        const View& written = steps[writer].map->out;
        if (written.buffer != map.inputs[input].buffer) continue;
        if (!cells_correspond(written, map.inputs[input])) cells[writer].add_all();
        for (const cpu::Rect& rect : rects[reader]) cells[writer].add(map.cells_read(input, rect));
      }
    }
  }
  return rects;
}

}  // namespace boxwright::plan
