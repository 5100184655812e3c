// The form never reads N, C or K, so it is the same for static and dynamic shapes. S is the number
// of samples, and a point is (y, x).
#include "rewrite/border_align_form.h"

#include <array>
#include <cmath>

#include "core/tensor.h"
#include "ops/dims.h"

namespace boxwright::rewrite {
namespace {

class BorderForm {
 public:
  BorderForm(Graph& graph, const AddNode& add, Value* input, int64_t pool_size)
      : graph_(graph), add_(add), input_(input), pool_size_(pool_size) {}

  Value* build(Value* boxes) const {
    Value* samples = sample(walk(boxes));  // [N, K, 4, S, C]
    // A NaN wins if it is the first sample, and otherwise never.
    std::vector<double> rank_of_nan(pool_size_ + 1, -INFINITY);
    rank_of_nan[0] = INFINITY;
    Value* is_nan = op("IsNaN", {samples});
    Value* ranks = op("Where", {is_nan, reals({pool_size_ + 1, 1}, rank_of_nan), samples});
    Value* winners = op("ArgMax", {ranks}, {{"axis", 3}, {"keepdims", 1}});
    Value* maxima = op("GatherElements", {samples, winners}, {{"axis", 3}});
    // Ending on a Transpose would invite an exporter to merge it with the model's next one.
    Value* ordered = op("Transpose", {maxima}, {{"perm", Ints{0, 4, 1, 2, 3}}});
    return op("Gather", {ordered, integers({}, {0})}, {{"axis", 4}});
  }

 private:
  /// [N, K, 4, S, 2]. A running sum rounds after each step, as the kernels do.
  Value* walk(Value* boxes) const {
    const auto corners = [&](const Ints& columns) {
      return op("Gather", {boxes, integers({4, 1, 2}, columns)}, {{"axis", 2}});
    };
    Value* start = corners({1, 0, 1, 0, 3, 2, 3, 2});
    Value* end = corners({1, 2, 3, 0, 3, 0, 1, 2});
    Value* steps = reals({2}, std::vector<double>(2, static_cast<double>(pool_size_)));
    Value* step = op("Div", {op("Sub", {end, start}), steps});
    Ints is_first(pool_size_ + 1);
    is_first[0] = 1;
    Value* moves = op("Where", {flags({pool_size_ + 1, 1}, is_first), start, step});
    return op("CumSum", {moves, integers({}, {3})});
  }

  /// (H, W) and (H - 1, W - 1).
  std::pair<Value*, Value*> bounds() const {
    const std::optional<Shape>& shape = input_->type.shape;
    if (shape && shape->size() == 4 && ops::is_known((*shape)[2]) && ops::is_known((*shape)[3])) {
      const auto height = static_cast<double>((*shape)[2]);
      const auto width = static_cast<double>((*shape)[3]);
      return {reals({2}, {height, width}), reals({2}, {height - 1, width - 1})};
    }
    Value* sides = op("Gather", {op("Shape", {input_}), integers({2}, {2, 3})});
    Value* size = cast(sides, input_->type.element);
    return {size, op("Sub", {size, real(1)})};
  }

  Value* sample(Value* points) const {
    const auto [size, last] = bounds();
    Value* inside = op("Equal", {op("Min", {op("Max", {points, real(-1)}), size}), points});
    Value* finite = op("Where", {inside, points, real(0)});
    Value* clamped = op("Min", {op("Max", {finite, real(0)}), last});
    Value* low = op("Floor", {clamped});
    Value* high = op("Min", {op("Add", {low, real(1)}), last});
    Value* fraction = op("Sub", {clamped, low});
    Value* rest = op("Sub", {real(1), fraction});
    const std::array<Value*, 2> cells = {cast(low, DataType::int64), cast(high, DataType::int64)};
    const std::array<Value*, 2> rows = {part(cells[0], 0), part(cells[1], 0)};
    const std::array<Value*, 2> columns = {part(cells[0], 1), part(cells[1], 1)};
    const std::array<Value*, 2> row_weights = {part(rest, 0), part(fraction, 0)};
    const std::array<Value*, 2> column_weights = {part(rest, 1), part(fraction, 1)};

    // Opset 11 has no batched GatherND, so each sample counts out its own image and border.
    Value* zeros = op("Sub", {rows[0], rows[0]});
    Value* ones = op("Add", {zeros, integers({}, {1})});
    Value* images = op("CumSum", {ones, integers({}, {0})}, {{"exclusive", 1}});
    Value* borders = op("Add", {zeros, integers({4, 1, 1}, {0, 1, 2, 3})});
    Value* channels_last = op("Transpose", {input_}, {{"perm", Ints{0, 2, 3, 1}}});
    Value* map = op("Reshape", {channels_last, integers({5}, {0, 0, 0, 4, -1})});

    Value* sum = nullptr;
    for (size_t corner = 0; corner < 4; ++corner) {
      const size_t y = corner / 2;
      const size_t x = corner % 2;
      Value* index = op("Concat", {images, rows[y], columns[x], borders}, {{"axis", 4}});
      Value* weight = op("Mul", {row_weights[y], column_weights[x]});
      Value* term = op("Mul", {weight, op("GatherND", {map, index})});
      sum = sum == nullptr ? term : op("Add", {sum, term});
    }
    return op("Where", {op("And", {part(inside, 0), part(inside, 1)}), sum, real(0)});
  }

  Value* op(const std::string& op_type, const std::vector<Value*>& inputs,
            Attributes attributes = {}) const {
    return add_(op_type, inputs, std::move(attributes));
  }

  Value* cast(Value* value, DataType type) const {
    return op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  }

  /// The y (0) or x (1) of points, keeping the axis.
  Value* part(Value* points, int64_t index) const {
    return op("Gather", {points, integers({1}, {index})}, {{"axis", 4}});
  }

  Value* integers(Shape shape, const Ints& values) const {
    return graph_.add_constant(make_tensor(std::move(shape), values));
  }
  Value* flags(Shape shape, const Ints& values) const {
    return graph_.add_constant(convert(make_tensor(std::move(shape), values), DataType::boolean));
  }
  Value* reals(Shape shape, const std::vector<double>& values) const {
    return graph_.add_constant(
        convert(make_tensor(std::move(shape), values), input_->type.element));
  }
  Value* real(double value) const { return reals({}, {value}); }

  Graph& graph_;
  const AddNode& add_;
  Value* input_;
  int64_t pool_size_;
};

}  // namespace

Value* spell_border_align(Graph& graph, const AddNode& add, Value* input, Value* boxes,
                          int64_t pool_size) {
  return BorderForm(graph, add, input, pool_size).build(boxes);
}

Graph border_align_graph(const TensorType& input, const TensorType& boxes, int64_t pool_size) {
  Graph graph;
  Value* map = graph.add_input({"input"}, input);
  Value* corners = graph.add_input({"boxes"}, boxes);
  const auto add = [&](const std::string& op_type, const std::vector<Value*>& inputs,
                       Attributes attributes) {
    return graph.add_node({op_type, 11, std::move(attributes)}, inputs)->output();
  };
  graph.add_output({"output", spell_border_align(graph, add, map, corners, pool_size)});
  return graph;
}

}  // namespace boxwright::rewrite
