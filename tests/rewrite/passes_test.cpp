// The rewrites that are not pattern rules. tests/python adds the specification's vectors.
#include <gmock/gmock.h>

#include <random>

#include "rewrite/equivalence.h"
#include "rewrite/passes/min_cut.h"

namespace boxwright::rewrite {
namespace {

using test::GraphBuilder;
using test::op_types;
using test::permute;
using test::simplified;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const Ints kToNhwc{0, 2, 3, 1}, kToNchw{0, 3, 1, 2};

/// relu(x) + slope * (x - |other|) * 0.5
Value* abs_spelling(GraphBuilder& g, Value* x, Value* slope, Value* other = nullptr) {
  Value* twice = g.op("Sub", {x, g.op("Abs", {other != nullptr ? other : x})});
  return g.op("Add",
              {g.op("Relu", {x}), g.op("Mul", {g.op("Mul", {slope, twice}), g.scalar(0.5F)})});
}

TEST(Prelu, FusesSpellingsThatNoOneListed) {
  GraphBuilder g;
  Value* x = g.input({2, 3});
  Value* is_positive = g.op("Not", {g.op("LessOrEqual", {g.op("Mul", {x, g.scalar(4)}), x})});
  Value* odd =
      g.op("Where", {is_positive, g.op("Abs", {x}), g.op("Div", {x, g.random({3}, 1, 2)})});
  Value* relu = g.op("Div", {g.op("Add", {x, g.op("Abs", {x})}), g.scalar(2)});
  Value* leaky = g.op("Sum", {x, g.op("Relu", {g.op("Mul", {x, g.scalar(-0.5F)})})});
  EXPECT_THAT(op_types(simplified(g.finish({odd, relu, leaky}))),
              ElementsAre("PRelu", "Relu", "LeakyRelu"));
}

TEST(Prelu, TakesARunTimeSlopeAndScalesItIfNeeded) {
  GraphBuilder g;
  Value* x = g.input({2, 3});
  Value* slope = g.input({3});
  Value* below = g.op("Mul", {slope, g.op("Relu", {g.op("Neg", {x})})});
  const Graph graph =
      g.finish({abs_spelling(g, x, slope), g.op("Add", {g.op("Relu", {x}), below})});
  EXPECT_THAT(op_types(simplified(graph)), ElementsAre("PRelu", "Mul", "PRelu"));
}

TEST(Prelu, SaysWhyItRefuses) {
  using Build = Value* (*)(GraphBuilder&, Value*);
  const std::pair<Build, const char*> cases[] = {
      {[](auto& g, Value* x) { return abs_spelling(g, x, g.random({3}), g.input({2, 3})); },
       R"(it reads)"},
      {[](auto& g, Value* x) { return g.op("Max", {x, g.op("Mul", {x, g.scalar(2)})}); },
       "its positive side is not \"in0\""},
      {[](auto& g, Value* x) {
         return g.op("Add", {g.op("Relu", {x}), g.op("Min", {x, g.scalar(1)})});
       },
       "not at 0"},
      {[](auto& g, Value* x) { return g.op("Max", {x, g.op("Mul", {x, g.input({3})})}); },
       "until run time"},
      {[](auto& g, Value* x) { return abs_spelling(g, x, g.random({2, 3})); }, "may enlarge"},
      {[](auto& g, Value* x) { return g.op("Add", {g.op("Relu", {x}), g.op("Exp", {x})}); },
       "Exp is not linear"},
  };
  for (const auto& [build, reason] : cases) {
    GraphBuilder g;
    Graph graph = g.finish({build(g, g.input({-1, 3}))});
    const SimplifyReport report = simplify(graph, {.explain = true});
    EXPECT_FALSE(report.fired.contains("fuse-prelu"));
    EXPECT_THAT(report.near_misses,
                Contains(testing::FieldsAre("fuse-prelu", testing::_, HasSubstr(reason))));
  }
}

TEST(MinCut, AgreesWithTryingEveryDivision) {
  constexpr size_t kItems = 6;
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<MinCut::Group> groups(9);
    MinCut cut(kItems);
    for (MinCut::Group& group : groups) {
      group = {{random() % kItems}, random() % 3 == 0, random() % 3 == 0};
      while (random() % 2 == 0) group.items.push_back(random() % kItems);
      cut.add(group);
    }
    const auto cost_of = [&](const auto& is_left) {
      return static_cast<size_t>(std::ranges::count_if(groups, [&](const MinCut::Group& group) {
        return (group.has_left || std::ranges::any_of(group.items, is_left)) &&
               (group.has_right || !std::ranges::all_of(group.items, is_left));
      }));
    };
    size_t best = groups.size();
    for (unsigned set = 0; set < 1U << kItems; ++set) {
      best = std::min(best, cost_of([=](size_t item) { return (set >> item & 1) != 0; }));
    }
    const MinCut::Solution found = std::move(cut).solve();
    EXPECT_EQ(found.cost, best);
    EXPECT_EQ(cost_of([&](size_t item) -> bool { return found.is_left[item]; }), best);
  }
}

TEST(Layout, FlipsOnlyThePartOfARegionThatGains) {
  GraphBuilder g;
  Value* y = g.op("Relu", {permute(g, g.input({1, 3, 3, 3}), kToNhwc)});
  std::vector<Value*> outputs = g.node("Split", {y}, {{"axis", int64_t{3}}}, 3)->outputs();
  outputs.push_back(permute(g, g.op("Tanh", {y}), kToNchw));
  EXPECT_THAT(op_types(simplified(g.finish(outputs))),
              ElementsAre("Relu", "Transpose", "Split", "Tanh"));
}

TEST(Layout, RestatesAttributesOfOldOpsets) {
  GraphBuilder g(9);
  Value* y = permute(g, g.input({2, 3, 4, 5}), kToNhwc);
  y = g.op("Pad", {y}, {{"pads", Ints{0, 1, 2, 0, 0, 0, 1, 3}}});
  y = g.op("Slice", {y}, {{"starts", Ints{0, 1}}, {"ends", Ints{1, -1}}});
  y = g.op("ReduceSum", {y}, {{"axes", Ints{1}}, {"keepdims", int64_t{0}}});
  EXPECT_THAT(op_types(simplified(g.finish({permute(g, y, {0, 2, 1})}))),
              ElementsAre("Pad", "Slice", "ReduceSum"));
}

TEST(Layout, LeavesATransposeThatARegionBothFeedsAndReads) {
  GraphBuilder g;
  Value* y = g.op("Relu", {g.input({3, 3})});
  Graph graph = simplified(g.finish({permute(g, g.op("Sub", {y, permute(g, y, {1, 0})}), {1, 0})}));
  EXPECT_THAT(op_types(graph), Contains("Transpose").Times(testing::Le(2)));
  EXPECT_THAT(simplify(graph).fired, testing::IsEmpty());
}

Value* dim(GraphBuilder& g, Value* x, int64_t axis) {
  return g.op("Gather", {g.op("Shape", {x}), g.ints({axis})});
}

/// The target of Reshape(x, parts joined) after simplifying, or nothing if it is still computed.
Ints folded_target(GraphBuilder& g, Value* x, const std::vector<Value*>& parts) {
  Graph graph = g.finish({g.op("Reshape", {x, g.op("Concat", parts, {{"axis", int64_t{0}}})})});
  simplify(graph);
  const Tensor* target = graph.nodes().back().constant_input(1);
  return target != nullptr ? to_vector<int64_t>(*target) : Ints{};
}

TEST(Shapes, FoldsATargetFromTheShapeOfAnEarlierValue) {
  GraphBuilder g;
  Value* x = g.input({-1, 3, -1, -1});
  Value* y = permute(g, g.op("Conv", {x, g.random({8, 3, 1, 1})}), kToNhwc);
  Value* area = g.op("Mul", {dim(g, x, 2), dim(g, x, 3)});
  EXPECT_THAT(folded_target(g, y, {dim(g, x, 0), area, dim(g, y, 3)}), ElementsAre(0, -1, 8));
}

TEST(Shapes, SeesThroughPyTorchsExpand) {
  GraphBuilder g;
  Value* x = g.input({-1, 4});
  Value* asked = g.op("Concat", {dim(g, x, 0), g.ints({-1})}, {{"axis", int64_t{0}}});
  Value* sizes = g.op("Where", {g.op("Equal", {asked, g.ints({-1})}), g.ints({1}), asked});
  Value* y = g.op("Add", {x, g.op("Expand", {g.random({4}), sizes})});
  EXPECT_THAT(folded_target(g, y, {dim(g, x, 0), g.ints({-1, 2})}), ElementsAre(0, 2, 2));
}

TEST(Shapes, LeavesWhatItCannotProve) {
  GraphBuilder other_batch;
  Value* x = other_batch.input({-1, 4, -1});
  EXPECT_THAT(folded_target(other_batch, x,
                            {dim(other_batch, other_batch.input({-1}), 0), other_batch.ints({-1})}),
              ElementsAre());

  GraphBuilder exchanged;
  x = exchanged.input({-1, -1});
  EXPECT_THAT(folded_target(exchanged, x, {dim(exchanged, x, 1), dim(exchanged, x, 0)}),
              ElementsAre());

  GraphBuilder may_be_empty;
  Value* kept = may_be_empty.input({-1}, DataType::boolean);
  x = may_be_empty.op("Compress", {may_be_empty.input({-1, -1, 1}), kept}, {{"axis", int64_t{0}}});
  x = permute(may_be_empty, x, {0, 2, 1});
  EXPECT_THAT(folded_target(may_be_empty, x, {dim(may_be_empty, x, 0), dim(may_be_empty, x, 2)}),
              ElementsAre());
}

TEST(Shapes, KnowsTheRowsOfAGemmOnlyForAMatrix) {
  GraphBuilder g(29);
  Value* x = g.input({-1, -1, -1});
  Value* y = g.op("Gemm", {x, g.random({3, 2})}, {{"transA", int64_t{1}}});
  EXPECT_THAT(folded_target(g, y, {dim(g, x, 1), g.ints({-1})}), ElementsAre());
}

TEST(Shapes, ReusesAShapeThatIsTakenApartAndJoinedAgain) {
  GraphBuilder g;
  Value* x = g.input({-1, -1});
  Value* joined =
      g.op("Concat", {dim(g, x, 0), dim(g, g.op("Tanh", {x}), 1)}, {{"axis", int64_t{0}}});
  Graph graph = g.finish({g.op("Reshape", {g.input({-1}), joined})});
  simplify(graph);
  EXPECT_THAT(op_types(graph), ElementsAre("Shape", "Reshape"));
}

TEST(Concats, MergeAlongOneAxisOnly) {
  GraphBuilder g;
  const auto join = [&](int64_t axis, const std::vector<Value*>& parts) {
    return g.op("Concat", parts, {{"axis", axis}});
  };
  Value* across = join(0, {g.input({1, 2}), g.input({1, 2})});
  Value* inner = join(1, {g.input({2, 1}), join(-1, {across, g.input({2, 3})})});
  const Graph graph = simplified(g.finish({join(1, {inner, g.input({2, 2})})}));
  EXPECT_THAT(op_types(graph), ElementsAre("Concat", "Concat"));
  EXPECT_EQ(graph.nodes().back().inputs().size(), 4);
}

TEST(Duplicates, MergesEqualNodesAndConstantsOnly) {
  GraphBuilder g;
  Value* x = g.input({2, 2});
  const auto elu = [&](float alpha, float shift) {
    return g.op("Elu", {g.op("Add", {x, g.scalar(shift)})}, {{"alpha", alpha}});
  };
  EXPECT_THAT(op_types(simplified(g.finish({elu(1, 2), elu(1, 2), elu(3, 2), elu(1, 3)}))),
              ElementsAre("Add", "Elu", "Elu", "Add", "Elu"));
}

TEST(Duplicates, KeepsRandomAndUnknownOperatorsApart) {
  GraphBuilder g;
  Value* x = g.input({2});
  Value* training = g.input({}, DataType::boolean);
  std::vector<Value*> outputs;
  for (int copy = 0; copy < 2; ++copy) {
    outputs.push_back(g.op("RandomUniformLike", {x}));
    outputs.push_back(g.op("Dropout", {x, nullptr, training}));
    outputs.push_back(g.op("Relu", {x}));
    outputs.back()->producer()->domain = "vendor";
  }
  Graph graph = g.finish(outputs);
  simplify(graph);
  EXPECT_EQ(graph.nodes().size(), 6);
}

TEST(Folding, ExpandsStoredWeightsOnlyForTheRuntime) {
  GraphBuilder g;
  Value* bytes = g.constant(convert(test::random_tensor({3, 3}, 1, -99, 99), DataType::int8));
  Value* halves = g.constant(convert(test::random_tensor({3, 3}, 2), DataType::float16));
  Value* y = g.op("MatMul", {g.input({2, 3}), g.op("DequantizeLinear", {bytes, g.scalar(0.01F)})});
  Value* wide = g.op("Cast", {halves}, {{"to", static_cast<int64_t>(DataType::float32)}});
  const Graph graph = g.finish({g.op("MatMul", {y, permute(g, wide, {1, 0})})});
  EXPECT_THAT(op_types(simplified(graph)),
              testing::UnorderedElementsAre("DequantizeLinear", "MatMul", "Cast", "MatMul"));
  EXPECT_THAT(op_types(simplified(graph, {.for_runtime = true})), ElementsAre("MatMul", "MatMul"));
}

/// An If with a spelled-out PReLU in one branch, whose slope is an outer constant.
Graph branching_graph(bool has_constant_condition) {
  GraphBuilder yes, no, g;
  Value* inner = yes.input({});
  Value* slope = yes.input({});
  Value* negated = no.op("Neg", {no.input({})});
  no.input({});
  Value* x = g.input({2, 3});
  Value* condition = has_constant_condition ? g.constant(make_scalar(true))
                                            : g.op("Less", {g.op("ReduceMin", {x}), g.scalar(9)});
  Node* branch =
      g.node("If", {condition, x, g.random({3})},
             {{"then_branch",
               std::make_shared<const Graph>(yes.finish({abs_spelling(yes, inner, slope)}))},
              {"else_branch", std::make_shared<const Graph>(no.finish({negated}))}});
  branch->capture_count = 2;
  return g.finish(branch->outputs());
}

TEST(Bodies, AreInlinedOrSimplifiedInPlace) {
  EXPECT_THAT(op_types(simplified(branching_graph(true))), ElementsAre("PRelu"));
  const Graph graph = simplified(branching_graph(false));
  EXPECT_THAT(op_types(*graph.nodes().back().attributes.get<Subgraph>("then_branch")),
              ElementsAre("PRelu"));
}

TEST(History, StopsAfterAnyNumberOfFiringsWithTheResultIntact) {
  GraphBuilder g;
  Value* y = g.input({1, 3, 3, 3});
  for (int i = 0; i < 3; ++i) {
    y = permute(g, g.op("Conv", {permute(g, y, kToNchw), g.random({3, 3, 1, 1})}), kToNhwc);
    y = abs_spelling(g, g.op("Add", {y, g.random({3})}), g.random({3}));
  }
  const Graph before = g.finish({y});
  Graph whole = before.clone();
  const std::vector<Firing> history = simplify(whole).history;
  EXPECT_THAT(op_types(whole), ElementsAre("Transpose", "Conv", "PRelu", "Conv", "PRelu", "Conv",
                                           "PRelu", "Transpose"));
  for (size_t count = 1; count <= history.size(); ++count) {
    Graph part = before.clone();
    const std::vector<Firing> start = simplify(part, {.max_rewrites = count}).history;
    ASSERT_EQ(start.size(), count);
    EXPECT_THAT(start.back(), testing::FieldsAre(history[count - 1].rule, history[count - 1].node));
    test::expect_equivalent(before, part);
  }
}

}  // namespace
}  // namespace boxwright::rewrite
