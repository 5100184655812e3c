#include "plan/chains.h"

#include "plan/lower/lower.h"
#include "planned.h"

namespace boxwright::test {
namespace {

/// A random network of the layers that can join a chain, with residuals and concatenations.
class RandomNetwork {
 public:
  explicit RandomNetwork(int seed) : random_(seed) {}

  Graph build() {
    Value* x =
        same_conv(b_, b_.input({pick(1, 2), 3, pick(90, 130), pick(40, 70)}), 3, channels_, 3);
    for (int i = 0; i < 6; ++i) x = layer(x);
    return b_.finish({x});
  }

 private:
  int64_t pick(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  Value* same_size(Value* x) {
    const int64_t side = 2 * pick(0, 2) + 1;
    switch (pick(0, 3)) {
      case 0: return same_conv(b_, x, channels_, channels_, side, channels_);
      case 1:
        return b_.op("Relu", {same_conv(b_, x, channels_, channels_, std::min<int64_t>(side, 3))});
      case 2:
        return b_.op("MaxPool", {x},
                     {{"kernel_shape", Ints(2, side)}, {"pads", Ints(4, side / 2)}});
      default: return b_.op("Neg", {x});
    }
  }

  Value* layer(Value* x) {
    switch (pick(0, 5)) {
      case 0: return b_.op("Add", {same_size(same_size(x)), x});
      case 1:
        return same_conv(
            b_, b_.op("Concat", {same_size(x), same_size(same_size(x))}, {{"axis", int64_t{1}}}),
            2 * channels_, channels_);
      case 2:
        return b_.op("Conv", {x, b_.random({channels_, channels_, pick(1, 3), 1}, -0.3F, 0.3F)},
                     {{"strides", Ints{pick(1, 2), 1}},
                      {"dilations", Ints{pick(1, 2), 1}},
                      {"pads", Ints{pick(0, 5), 0, pick(2, 5), 0}}});
      case 3:
        return b_.op(
            "Resize",
            {x, nullptr, b_.constant(make_vector<float>({1, 1, pick(0, 1) == 0 ? 1.5F : 0.7F, 1}))},
            {{"mode", std::string(pick(0, 1) == 0 ? "linear" : "nearest")}});
      default: return same_size(x);
    }
  }

  std::mt19937 random_;
  GraphBuilder b_;
  int64_t channels_ = pick(8, 18);
};

/// The result and the number of steps, with chains chosen for a cache of that size.
std::pair<Tensor, size_t> run_with_cache(const Graph& graph, int threads, int64_t cache_bytes) {
  const std::vector<Tensor> inputs = random_inputs(graph);
  plan::WeightCache weights;
  plan::Program program =
      plan::lower_graph(graph, std::array{row_major_strides(inputs[0].shape())}, weights);
  plan::fuse_chains(program, threads, cache_bytes);
  plan::lay_out_arena(program);

  std::array results{Tensor(DataType::float32, *program.output_types[0].shape)};
  plan::Workspace workspace;
  workspace.bind(program, views_of(inputs), results, 1);
  for (const plan::Step& step : program.steps) {
    // Backwards and over NaNs, so that no stripe can lean on what another left in the rings.
    for (int64_t unit = step.units; unit-- > 0;) {
      std::fill_n(workspace.memory(0).scratch, step.map ? 0 : step.scratch_bytes, std::byte{0xFF});
      step.run(workspace.memory(0), {unit, unit + 1});
    }
  }
  return {results[0], program.steps.size()};
}

TEST(Chains, ChangeNoBitOfRandomNetworks) {
  size_t steps_apart = 0;
  size_t steps_fused = 0;
  for (int seed = 0; seed < 150; ++seed) {
    Graph graph = RandomNetwork(seed).build();
    fold_constants(graph);
    const auto [want, apart] = run_with_cache(graph, 1, int64_t{1} << 40);
    const auto [got, fused] = run_with_cache(graph, 1 + seed % 4, 400 << 10);
    ASSERT_TRUE(identical(got, want)) << "seed " << seed;
    steps_apart += apart;
    steps_fused += fused;
  }
  EXPECT_LT(steps_fused, steps_apart * 2 / 3);
}

TEST(Chains, KeepLargeMapsOutOfTheArena) {
  GraphBuilder b;
  Value* x = same_conv(b, b.input({1, 3, 800, 200}), 3, 16, 3);
  x = same_conv(b, same_conv(b, x, 16, 16, 3, 16), 16, 1);
  plan::WeightCache weights;
  const Graph graph = b.finish({x});
  const plan::Plan plan(graph, views_of(random_inputs(graph)), weights, 2);
  EXPECT_EQ(plan.program().arena_bytes, 0);
  EXPECT_LT(plan.program().scratch_bytes, 6 * 200 * 16 * sizeof(float));
}

TEST(Siblings, NarrowConvolutionsOfOneMapRunAsOne) {
  GraphBuilder b;
  Value* x = channels_last_input(b, {2, 20, 5, 9});
  const Graph graph =
      b.finish({b.op("Sigmoid", {same_conv(b, x, 20, 1)}), same_conv(b, x, 20, 2, 3),
                b.op("Conv", {x, b.random({2, 20, 1, 1})}), same_conv(b, x, 20, 1)});
  const std::vector<std::string> kernels = check_plan(graph);
  EXPECT_THAT(kernels, testing::Contains("pointwise").Times(1));
}

}  // namespace
}  // namespace boxwright::test
