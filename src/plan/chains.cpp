#include "plan/chains.h"

#include <algorithm>
#include <bit>
#include <map>

#include "plan/chain.h"

namespace boxwright::plan {
namespace {

constexpr size_t kMaxChainSteps = 12;

// Costs, in the units of Step::work.
/// Writing one float of a map that leaves the cache, and reading it back.
constexpr double kSpillCost = 3;
/// Starting a kernel.
constexpr double kTurnCost = 1200;

/// Which steps touch a buffer, and whether they could do so through a ring.
struct BufferUse {
  size_t first_step = SIZE_MAX;
  size_t last_step = 0;
  const View* example = nullptr;
  bool fits_ring = true;

  void add(const View& view) {
    if (example == nullptr) example = &view;
    const auto rows_of = [](const View& map) {
      return std::tuple(map.shape[0], map.shape[2], map.strides[0], map.strides[2]);
    };
    fits_ring &= rows_of(view) == rows_of(*example) && has_separate_rows(view) &&
                 (view.shape[0] == 1 || view.strides[0] >= view.shape[2] * view.strides[2]);
  }
};

class ChainChooser {
 public:
  ChainChooser(const Program& program, int threads, int64_t cache_bytes)
      : program_(program),
        steps_(program.steps),
        threads_(threads),
        cache_bytes_(cache_bytes),
        uses_(program.buffers.size()) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const BufferId buffer : steps_[i].buffers) {
        uses_[buffer].first_step = std::min(uses_[buffer].first_step, i);
        uses_[buffer].last_step = i;
        uses_[buffer].fits_ring &=
            steps_[i].map != nullptr && program.buffers[buffer].kind == Buffer::Kind::scratch;
      }
      if (steps_[i].map == nullptr) continue;
      for (const View& input : steps_[i].map->inputs) uses_[input.buffer].add(input);
      uses_[steps_[i].map->out.buffer].add(steps_[i].map->out);
    }
  }

  /// The steps with the runs fused that save most in all.
  std::vector<Step> best_steps() const {
    struct Choice {
      double saving = 0;
      size_t length = 1;
    };
    std::vector<Choice> best(steps_.size() + 1);
    for (size_t end = 1; end <= steps_.size(); ++end) {
      best[end].saving = best[end - 1].saving;
      for (size_t length = 2;
           length <= std::min(end, kMaxChainSteps) && may_join(end - length, end - 1); ++length) {
        const double saving = best[end - length].saving + saving_of(end - length, length);
        if (saving > best[end].saving) best[end] = {saving, length};
      }
    }
    std::vector<Step> chosen;
    for (size_t end = steps_.size(); end > 0; end -= best[end].length) {
      const auto run = steps_.subspan(end - best[end].length, best[end].length);
      chosen.push_back(run.size() == 1 ? run[0] : Chain(run).fuse(stripes_for(run)));
    }
    std::ranges::reverse(chosen);
    return chosen;
  }

 private:
  bool may_join(size_t step, size_t last) const {
    if (steps_[step].map == nullptr || steps_[last].map == nullptr) return false;
    if (last + program_.deferred_steps >= steps_.size()) return false;
    const View& out = steps_[step].map->out;
    const View& last_out = steps_[last].map->out;
    return uses_[out.buffer].fits_ring && uses_[out.buffer].last_step <= last &&
           out.buffer != last_out.buffer && out.shape[0] == last_out.shape[0];
  }

  /// Zero or less if the steps are better, or only possible, apart.
  double saving_of(size_t first, size_t length) const {
    const auto run = steps_.subspan(first, length);
    double saving = 0;
    for (const Step& step : run.first(length - 1)) {
      const View& out = step.map->out;
      if (uses_[out.buffer].first_step < first) return 0;
      if (static_cast<int64_t>(program_.buffers[out.buffer].bytes) > cache_bytes_ * 3 / 5)
        saving += kSpillCost * out.size();
    }
    const int64_t stripes = fewest_stripes(run);
    if (saving == 0 || stripes > most_stripes(run) || cached_bytes(run) > cache_bytes_ / 2)
      return 0;
    for (const Step& step : run) {
      saving -= kTurnCost * step.map->out.shape[0] *
                ceil_divide(step.map->height(), Chain::rows_per_turn(*step.map));
    }
    return saving - repeated_work(run, stripes);
  }

  /// An estimate of the rings, weights and scratch that one thread keeps going over.
  static int64_t cached_bytes(std::span<const Step> run) {
    std::map<BufferId, int64_t> ring_bytes;
    size_t scratch = 0;
    int64_t bytes = 0;
    for (const Step& step : run) {
      const MapWork& map = *step.map;
      const int64_t top = map.height() / 2 / map.tile * map.tile;
      const cpu::Range turn{top, std::min(top + Chain::rows_per_turn(map), map.height())};
      const auto need = [&](const View& view, int64_t rows) {
        int64_t& known = ring_bytes[view.buffer];
        known = std::max<int64_t>(known,
                                  std::bit_ceil<uint64_t>(rows) * view.strides[2] * sizeof(float));
      };
      for (size_t i = 0; i < map.inputs.size(); ++i)
        need(map.inputs[i], Chain::rows_read(map, i, turn).size());
      need(map.out, turn.size());
      scratch = std::max(scratch, step.scratch_bytes);
      bytes += map.weight_bytes;
    }
    for (const auto& [buffer, ring] : ring_bytes) bytes += ring;
    return bytes + scratch;
  }

  /// The work that is done on both sides of the cuts between stripes.
  static double repeated_work(std::span<const Step> run, int64_t stripes) {
    if (stripes == 1) return 0;
    const MapWork& last = *run.back().map;
    const int64_t cut = ceil_divide(last.height(), last.tile) / 2 * last.tile;
    const Chain chain(run);
    const std::vector<cpu::Range> above = chain.rows_behind({0, cut});
    const std::vector<cpu::Range> below = chain.rows_behind({cut, last.height()});
    double work = 0;
    for (size_t i = 0; i < run.size(); ++i) {
      const MapWork& map = *run[i].map;
      const int64_t rows = round_up(above[i].end, map.tile) - below[i].begin / map.tile * map.tile;
      work += static_cast<double>(run[i].work) * std::max<int64_t>(rows, 0) / map.height();
    }
    return work * (stripes - 1);
  }

  int64_t fewest_stripes(std::span<const Step> run) const {
    return ceil_divide(threads_, run.back().map->out.shape[0]);
  }

  static int64_t most_stripes(std::span<const Step> run) {
    return run.back().map->height() / run.back().map->tile / 2;
  }

  /// More stripes than threads, where that is cheap, let the others help one that falls behind.
  int64_t stripes_for(std::span<const Step> run) const {
    constexpr double kAffordable = 0.03;
    double work = 0;
    for (const Step& step : run) work += step.work;
    for (const int64_t factor : {4, 2}) {
      const int64_t stripes = fewest_stripes(run) * factor;
      if (threads_ > 1 && stripes <= most_stripes(run) &&
          repeated_work(run, stripes) < kAffordable * work)
        return stripes;
    }
    return fewest_stripes(run);
  }

  const Program& program_;
  std::span<const Step> steps_;
  int threads_;
  int64_t cache_bytes_;
  std::vector<BufferUse> uses_;
};

}  // namespace

void fuse_chains(Program& program, int threads, int64_t cache_bytes) {
  program.steps = ChainChooser(program, threads, cache_bytes).best_steps();
}

}  // namespace boxwright::plan
