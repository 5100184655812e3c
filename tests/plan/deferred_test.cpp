#include "planned.h"

namespace boxwright::test {
namespace {

constexpr int64_t kMapHeight = 41;
constexpr int64_t kMapWidth = 52;
constexpr int64_t kCells = kMapHeight * kMapWidth;

/// A score and four box columns per cell, from separate towers, in one output of either layout.
Graph two_tower_head(bool is_planar) {
  GraphBuilder b;
  Value* x = b.op("Relu", {same_conv(b, b.input({1, 3, kMapHeight, kMapWidth}), 3, 40)});
  Value* tower = b.op("Sigmoid", {same_conv(b, x, 40, 40, 3)});
  tower = b.op("Add", {same_conv(b, same_conv(b, tower, 40, 40, 5, 40), 40, 40, 3), tower});
  Value* both =
      b.op("Concat", {same_conv(b, tower, 40, 4), same_conv(b, x, 40, 1)}, {{"axis", int64_t{1}}});
  return b.finish({is_planar ? both : to_nhwc(b, both)});
}

TEST(Demand, WantedElementsKeepTheirBitsAndFewWantedCostLittle) {
  for (const bool is_planar : {true, false}) {
    const Graph graph = two_tower_head(is_planar);
    const int64_t cell_stride = is_planar ? 1 : 5;
    const int64_t column_stride = is_planar ? kCells : 1;
    plan::Runner runner(graph.clone(), is_planar ? 2 : 1);
    std::mt19937 random(5);
    for (const int count : {0, 1, 3, 10, 500}) {
      SCOPED_TRACE(count);
      const std::vector<Tensor> inputs = random_inputs(graph, count);
      Ints cells(count);
      for (int64_t& cell : cells)
        cell = count == 3 ? random() % 2 * (kCells - 1) : random() % kCells;
      const plan::Demand demand{
          [&](std::span<const Tensor> outputs) {
            return std::vector<plan::ElementRun>{
                {&outputs[0].values<float>()[4 * column_stride], kCells, cell_stride}};
          },
          [&](std::span<const Tensor> outputs) {
            std::vector<plan::ElementRun> runs;
            runs.reserve(cells.size());
            for (const int64_t cell : cells)
              runs.push_back({&outputs[0].values<float>()[cell * cell_stride], 4, column_stride});
            return runs;
          }};
      // First, so that the arena holds the last input's values and not this one's.
      std::vector<StepProfile> sparse;
      const Tensor got = runner.run(views_of(inputs), &sparse, &demand)[0];
      std::vector<StepProfile> dense;
      const Tensor want = runner.run(views_of(inputs), &dense)[0];

      const auto same = [&](int64_t cell, int64_t column) {
        const int64_t at = cell * cell_stride + column * column_stride;
        return got.values<float>()[at] == want.values<float>()[at];
      };
      for (int64_t cell = 0; cell < kCells; ++cell) ASSERT_TRUE(same(cell, 4)) << cell;
      for (const int64_t cell : cells) {
        for (int64_t column = 0; column < 4; ++column) ASSERT_TRUE(same(cell, column)) << cell;
      }
      const auto products = [](const std::vector<StepProfile>& steps) {
        int64_t sum = 0;
        for (const StepProfile& step : steps) sum += step.multiply_adds;
        return sum;
      };
      if (count <= 3) {
        EXPECT_LT(products(sparse), products(dense) / 8);
      } else if (count == 500) {
        EXPECT_EQ(products(sparse), products(dense));
      }
    }
  }
}

}  // namespace
}  // namespace boxwright::test
