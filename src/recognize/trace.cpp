#include "recognize/trace.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/tensor.h"
#include "ops/parameters.h"

namespace boxwright::recognition {
namespace {

/// Decoding takes a few dozen steps. The bound also limits the depth of recursion.
constexpr int kMostSteps = 600;
/// A product with a constant matrix that mixes more columns than this is a dense layer.
constexpr size_t kMostMixedColumns = 4;
constexpr Origin kUntraceable{.value = NAN, .steps = kUnknown};

using Place = std::vector<int64_t>;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> op_types) {
  return node.domain.empty() && std::ranges::count(op_types, node.op_type) > 0;
}

const Shape& shape_of(const Value* value) { return *value->type.shape; }

Place place_of(int64_t index, const Shape& shape) {
  Place place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    place[axis] = index % shape[axis];
  }
  return place;
}

double element_of(const Tensor& tensor, int64_t index) {
  if (tensor.type() == DataType::float32) return tensor.values<float>()[index];
  Tensor one(tensor.type(), {1});
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  std::memcpy(one.data(), bytes + index * one.byte_size(), one.byte_size());
  return to_vector<double>(one).front();
}

size_t axis_of(const Node& node, int64_t otherwise) {
  return normalize_axis(node.attributes.get<int64_t>("axis", otherwise),
                        shape_of(node.input(0)).size());
}

Origin after(Step step, Origin origin) {
  origin.steps |= step;
  return origin;
}

Origin activated(Origin origin, ScoreActivation activation) {
  origin.activation = activation;
  origin.value = 0.5;
  origin.steps &= ~(kExponential | kSummed);
  return origin;
}

/// The origin of the first operand that has one, with the steps of both.
Origin merged(const Origin& a, const Origin& b, double value) {
  Origin result = a.layer != nullptr || b.layer == nullptr ? a : b;
  result.steps = a.steps | b.steps;
  result.value = value;
  return result;
}

class Tracer {
 public:
  explicit Tracer(const Assumptions& assumptions) : assumptions_(assumptions) {}

  Origin at(const Value* value, int64_t index) {
    if (value == nullptr || ++steps_ > kMostSteps || !value->type.is_static() || index < 0 ||
        index >= element_count(shape_of(value))) {
      return kUntraceable;
    }
    if (value->constant() != nullptr) return {.value = element_of(*value->constant(), index)};
    if (value->producer() == nullptr) return {.value = assumptions_.pixel};
    const Node& node = *value->producer();
    const auto is_known = [](const Value* x) { return x == nullptr || x->type.is_static(); };
    if (!node.domain.empty() || !std::ranges::all_of(node.inputs(), is_known)) return kUntraceable;

    if (is_one_of(node,
                  {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast",
                   "QuantizeLinear", "DequantizeLinear", "BatchNormalization", "Clip"})) {
      return at(node.input(0), index);
    }
    const Place place = place_of(index, shape_of(value));
    for (const auto kind : {&Tracer::layer, &Tracer::function, &Tracer::arithmetic,
                            &Tracer::movement, &Tracer::selection}) {
      if (const std::optional<Origin> origin = (this->*kind)(node, value, place)) return *origin;
    }
    return kUntraceable;
  }

 private:
  /// Broadcasts: `place` may have more axes than the value, and runs freely along those of size 1.
  Origin at(const Value* value, const Place& place) {
    const Shape& shape = shape_of(value);
    if (shape.size() > place.size()) return kUntraceable;
    int64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t along = place[place.size() - shape.size() + axis];
      if (shape[axis] != 1 && (along < 0 || along >= shape[axis])) return kUntraceable;
      index = index * shape[axis] + (shape[axis] == 1 ? 0 : along);
    }
    return at(value, index);
  }

  std::optional<Origin> layer(const Node& node, const Value* result, const Place& place) {
    const Shape& shape = shape_of(result);
    const auto bias = [&](int64_t channel) {
      const Tensor* all = node.constant_input(2);
      return all != nullptr && channel < all->size() ? element_of(*all, channel) : 0;
    };
    if (node.is("Gemm")) return Origin{.layer = &node, .value = bias(place[1])};
    if (node.is("MatMul")) return product(node, place);
    if (!is_one_of(node, {"Conv", "ConvTranspose"}) || shape.size() != 4) return std::nullopt;
    if (shape[1] == 1) {
      if (const auto mean = mean_bin(node, place)) return mean;
    }
    return Origin{&node, {shape[3], shape[2], place[3], place[2]}, bias(place[1])};
  }

  /// A layer that weighs a softmax's bins decodes a distance, and predicts nothing.
  std::optional<Origin> mean_bin(const Node& node, const Place& first_bin) {
    const Node* before = node.input(0)->producer();
    while (before != nullptr && is_one_of(*before, {"Transpose", "Reshape", "Cast",
                                                    "QuantizeLinear", "DequantizeLinear"})) {
      before = before->input(0)->producer();
    }
    if (before == nullptr || !before->is("Softmax")) return std::nullopt;
    return at(node.input(0), first_bin);
  }

  Origin product(const Node& node, Place place) {
    const Tensor* matrix = node.constant_input(1);
    if (matrix != nullptr && matrix->rank() == 1) place.push_back(0);
    if (matrix == nullptr || matrix->rank() > 2 || place.empty()) return {.layer = &node};
    const int64_t rows = matrix->shape()[0];
    const int64_t columns = matrix->rank() == 1 ? 1 : matrix->shape()[1];
    if (columns == 1) {
      if (const auto mean = mean_bin(node, place)) return *mean;
    }
    std::vector<std::pair<int64_t, double>> terms;
    for (int64_t row = 0; row < rows && terms.size() <= kMostMixedColumns; ++row) {
      const double weight = element_of(*matrix, row * columns + place.back());
      if (weight != 0) terms.emplace_back(row, weight);
    }
    if (terms.empty() || terms.size() > kMostMixedColumns) return {.layer = &node};
    Origin sum;
    for (const auto& [row, weight] : terms) {
      place.back() = row;
      const Origin term = at(node.input(0), place);
      sum = merged(sum, term, sum.value + weight * term.value);
    }
    return sum;
  }

  std::optional<Origin> function(const Node& node, const Value* /*result*/, const Place& place) {
    if (is_one_of(node, {"Sigmoid", "Softmax"})) {
      const bool outer = std::exchange(is_under_activation_, true);
      const Origin logit = at(node.input(0), place);
      is_under_activation_ = outer;
      return activated(logit,
                       node.is("Sigmoid") ? ScoreActivation::sigmoid : ScoreActivation::softmax);
    }
    if (!is_one_of(node, {"Relu", "Sin", "Cos", "Exp", "Neg", "Sqrt", "Tanh", "Log", "Floor"})) {
      return std::nullopt;
    }
    Origin x = at(node.input(0), place);
    if (node.is("Relu")) return after(kRectified, x);
    if (is_one_of(node, {"Sin", "Cos"})) return after(kRotated, x);
    if (node.is("Exp")) x.steps |= kExponential;
    x.value = node.is("Exp")    ? std::exp(x.value)
              : node.is("Neg")  ? -x.value
              : node.is("Sqrt") ? std::sqrt(x.value)
              : node.is("Tanh") ? std::tanh(x.value)
              : node.is("Log")  ? std::log(x.value)
                                : std::floor(x.value);
    return x;
  }

  std::optional<Origin> arithmetic(const Node& node, const Value* /*result*/, const Place& place) {
    if (!is_one_of(node, {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Where"})) {
      return std::nullopt;
    }
    const size_t first = node.is("Where") ? 1 : 0;
    if (node.inputs().size() != first + 2) return std::nullopt;
    const Origin a = at(node.input(first), place);
    // A transformer's boxes refine those of every layer before, which there is no need to visit.
    if (is_under_activation_ && a.layer != nullptr &&
        node.input(first + 1)->constant() == nullptr) {
      return a;
    }
    const Origin b = at(node.input(first + 1), place);
    if (node.is("Div") && a.met(kExponential) && b.met(kSummed)) {
      return activated(a, ScoreActivation::softmax);
    }
    // Limits and masks are taken not to apply.
    const double unlimited = a.layer == nullptr && b.layer != nullptr ? b.value : a.value;
    return merged(a, b,
                  node.is("Add")   ? a.value + b.value
                  : node.is("Sub") ? a.value - b.value
                  : node.is("Mul") ? a.value * b.value
                  : node.is("Div") ? a.value / b.value
                  : node.is("Pow") ? std::pow(a.value, b.value)
                                   : unlimited);
  }

  std::optional<Origin> movement(const Node& node, const Value* result, const Place& place) {
    Place from = place;
    if (node.is("Concat")) {
      const size_t axis = axis_of(node, 1);
      for (const Value* part : node.inputs()) {
        if (from[axis] < shape_of(part)[axis]) return at(part, from);
        from[axis] -= shape_of(part)[axis];
      }
    } else if (node.is("Transpose")) {
      const Ints permutation = ops::permutation_of(node);
      for (size_t axis = 0; axis < place.size(); ++axis) from[permutation[axis]] = place[axis];
    } else if (node.is("Split")) {
      const size_t axis = axis_of(node, 0);
      for (size_t i = 0; node.output(i) != result; ++i)
        from[axis] += shape_of(node.output(i))[axis];
    } else if (const auto ranges = node.is("Slice") ? ops::slice_ranges_of(node) : std::nullopt) {
      for (size_t axis = 0; axis < place.size(); ++axis) {
        from[axis] = (*ranges)[axis].start + place[axis] * (*ranges)[axis].step;
      }
    } else if (const auto pads = node.is("Pad") ? ops::constant_padding_of(node) : std::nullopt) {
      for (size_t axis = 0; axis < place.size(); ++axis) from[axis] -= pads->begin[axis];
    } else if (is_one_of(node, {"Resize", "Tile"})) {
      for (size_t axis = 0; axis < place.size(); ++axis) {
        from[axis] %= std::max<int64_t>(shape_of(node.input(0))[axis], 1);
      }
    } else if (node.is("ScatterND")) {
      return scattered(node, place);
    } else if (node.is("DepthToSpace")) {
      return unfolded(node, place);
    } else if (!node.is("Expand")) {
      return std::nullopt;
    }
    return at(node.input(0), from);
  }

  /// A layer that predicts for a block of cells at once counts as one on the finer map.
  Origin unfolded(const Node& node, const Place& place) {
    const Shape& fine = shape_of(node.output());
    const int64_t side = node.attributes.get<int64_t>("blocksize", 1);
    // The block's first cell stands for all, whose own biases would pass for a grid.
    const bool is_interleaved = node.attributes.get<std::string>("mode", "DCR") == "CRD";
    const int64_t channel = is_interleaved ? place[1] * side * side : place[1];
    const Cell coarse{fine[3] / side, fine[2] / side, place[3] / side, place[2] / side};
    Origin origin = at(node.input(0), Place{place[0], channel, coarse.y, coarse.x});
    if (origin.cell != coarse) return kUntraceable;
    origin.cell = {fine[3], fine[2], place[3], place[2]};
    return origin;
  }

  /// An assignment to a part of a tensor.
  Origin scattered(const Node& node, const Place& place) {
    const Tensor* indices = node.constant_input(1);
    if (indices == nullptr || indices->type() != DataType::int64 || indices->rank() == 0) {
      return kUntraceable;
    }
    const int64_t depth = indices->shape().back();
    const Shape& shape = shape_of(node.input(0));
    const Shape rest(shape.begin() + depth, shape.end());
    int64_t within = 0;
    for (size_t axis = depth; axis < shape.size(); ++axis)
      within = within * shape[axis] + place[axis];
    const auto all = indices->values<int64_t>();
    for (int64_t row = 0; depth > 0 && row < indices->size() / depth; ++row) {
      if (std::equal(place.begin(), place.begin() + depth, all.begin() + row * depth)) {
        return at(node.input(2), row * element_count(rest) + within);
      }
    }
    return at(node.input(0), place);
  }

  std::optional<Origin> selection(const Node& node, const Value* result, const Place& place) {
    if (node.is("ArgMax") || (node.is("TopK") && result != node.output(0))) return Origin{};
    if (is_one_of(node, {"ReduceMax", "ReduceSum"})) return reduced(node, result, place);
    if (!is_one_of(node, {"TopK", "GatherElements", "Gather", "GatherND"})) return std::nullopt;

    const Shape& shape = shape_of(node.input(0));
    const auto chosen = [&](size_t axis) {
      return std::min(assumptions_.chosen_row, shape[axis] - 1);
    };
    Place from(shape.size());
    if (node.is("GatherND")) {
      const size_t depth =
          shape_of(node.input(1)).back() + node.attributes.get<int64_t>("batch_dims", 0);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        from[axis] = axis < depth ? chosen(axis) : place[place.size() - (shape.size() - axis)];
      }
      return after(kSelected, at(node.input(0), from));
    }
    const size_t axis = axis_of(node, node.is("TopK") ? -1 : 0);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i != axis) from[i] = place[i < axis ? i : place.size() - (shape.size() - i)];
    }
    if (node.is("Gather") && node.constant_input(1) != nullptr) {
      const Place among(place.begin() + axis, place.end() - (shape.size() - 1 - axis));
      const double listed = at(node.input(1), among).value;
      if (!(std::abs(listed) <= static_cast<double>(shape[axis]))) return kUntraceable;
      from[axis] = static_cast<int64_t>(listed) + (listed < 0 ? shape[axis] : 0);
      return at(node.input(0), from);
    }
    from[axis] = chosen(axis);
    return after(kSelected, at(node.input(0), from));
  }

  /// The first of the elements that it reduces stands for them all.
  Origin reduced(const Node& node, const Value* result, Place place) {
    const Shape& shape = shape_of(node.input(0));
    if (shape_of(result).size() != shape.size()) {
      const Tensor* listed = node.constant_input(1);
      Ints axes =
          listed != nullptr ? to_vector<int64_t>(*listed) : node.attributes.get<Ints>("axes", {});
      if (axes.size() != 1 || place.size() + 1 != shape.size()) return kUntraceable;
      place.insert(place.begin() + normalize_axis(axes[0], shape.size()), 0);
    }
    const Origin first = at(node.input(0), place);
    return node.is("ReduceSum") ? after(kSummed, first) : first;
  }

  Assumptions assumptions_;
  int steps_ = 0;
  bool is_under_activation_ = false;
};

}  // namespace

Origin trace(const Value& value, int64_t index, const Assumptions& assumptions) {
  return Tracer(assumptions).at(&value, index);
}

}  // namespace boxwright::recognition
