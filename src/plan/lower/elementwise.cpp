#include "plan/lower/elementwise.h"

#include <cmath>

#include "core/strided.h"
#include "plan/lower/lower.h"

namespace boxwright::plan {
namespace {

using cpu::Function;

std::optional<cpu::Elementwise> elementwise_of(const Node& node) {
  const auto setting = [&](std::string_view name, float fallback) {
    return node.attributes.get<float>(name, fallback);
  };
  if (node.is("Relu")) return {{Function::clamp, 0, INFINITY}};
  if (node.is("Clip")) {
    if (const auto bounds = ops::clip_bounds_of(node)) {
      return {{Function::clamp, bounds->low, bounds->high}};
    }
  }
  if (node.is("LeakyRelu")) return {{Function::leaky_relu, setting("alpha", 0.01F)}};
  if (node.is("HardSigmoid")) {
    return {{Function::hard_sigmoid, setting("alpha", 0.2F), setting("beta", 0.5F)}};
  }
  if (node.is("HardSwish")) return {{Function::hard_swish, 1.0F / 6, 0.5F}};
  if (node.is("Swish") && setting("alpha", 1) == 1) return {{Function::swish}};
  for (const auto& [name, function] : {std::pair{"Sigmoid", Function::sigmoid},
                                       {"Exp", Function::exp},
                                       {"Abs", Function::abs},
                                       {"Neg", Function::negate},
                                       {"Add", Function::add},
                                       {"Sub", Function::subtract},
                                       {"Mul", Function::multiply},
                                       {"Div", Function::divide},
                                       {"PRelu", Function::prelu}}) {
    if (node.is(name)) return {{function}};
  }
  return std::nullopt;
}

bool commutes(const cpu::Elementwise& op) {
  return op.function == Function::add || op.function == Function::multiply;
}

template <class T>
cpu::Matrix<T> matrix_of(T* data, const StridedLoop::Block& block, size_t operand) {
  return {data + block.offsets[operand], block.rows.strides[operand],
          block.columns.strides[operand]};
}

}  // namespace

FusedEpilogue fuse_epilogue(const Value* value, Builder& builder) {
  FusedEpilogue epilogue{.result = value};
  while (const Node* reader = epilogue.result->sole_reader()) {
    if (epilogue.stages.size() == FusedEpilogue::kMaxStages) break;
    const auto op = elementwise_of(*reader);
    if (!op || reader->output()->type != value->type) break;
    const size_t position = epilogue.result->uses()[0].index;
    if (position != 0 && !commutes(*op)) break;

    std::optional<View> operand;
    if (op->is_binary()) {
      const Value* other = reader->input(1 - position);
      if (!builder.is_ready(other)) break;
      operand = builder.view_of(other).broadcast_to(shape_of(value));
    }
    epilogue.stages.push_back({*op, std::move(operand)});
    epilogue.suffix += " +" + reader->op_type;
    epilogue.result = reader->output();
    builder.absorb(*reader);
  }
  return epilogue;
}

bool lower_elementwise(const Node& node, Builder& builder) {
  const auto op = elementwise_of(node);
  if (!op) return false;
  const Shape& shape = shape_of(node.output());
  View x = builder.view_of(node.input(0));
  View y = op->is_binary() ? builder.view_of(node.input(1)) : x;
  // The kernel broadcasts its second operand for free, and the larger one should set the layout.
  if (commutes(*op) && y.size() > x.size()) std::swap(x, y);
  const AxisOrder order = x.shape == shape   ? x.order()
                          : y.shape == shape ? y.order()
                                             : row_major_order(shape.size());
  x = x.broadcast_to(shape);
  y = y.broadcast_to(shape);
  const View out = builder.place_contiguous(node.output(), order);

  const StridedLoop loop(shape, {out.strides, x.strides, y.strides});
  const auto run = [=](Memory memory, cpu::Range units) {
    loop.for_each_block(units.begin, units.end, [&](const StridedLoop::Block& block) {
      cpu::elementwise(*op, block.rows.size, block.columns.size,
                       matrix_of(out.floats(memory), block, 0),
                       matrix_of<const float>(x.floats(memory), block, 1),
                       matrix_of<const float>(y.floats(memory), block, 2));
    });
  };
  builder.add_step({.kernel = "elementwise " + node.op_type,
                    .buffers = {out.buffer, x.buffer, y.buffer},
                    .units = loop.size(),
                    .work = 3 * loop.size(),
                    .run = run},
                   shape);
  return true;
}

bool lower_softmax(const Node& node, Builder& builder) {
  if (!node.is("Softmax")) return false;
  const auto [axis, last_axis] = ops::softmax_axes_of(node);
  if (axis != last_axis) return false;
  const View x = builder.view_of(node.input(0));
  const View out = builder.place(node.output(), x.order());

  // Loop over the other axes; each position there is one softmax.
  Shape positions = x.shape;
  positions[axis] = 1;
  const StridedLoop loop(positions, {out.strides, x.strides});
  const auto run = [=, classes = axis](Memory memory, cpu::Range units) {
    loop.for_each_block(units.begin, units.end, [&](const StridedLoop::Block& block) {
      const auto to = matrix_of(out.floats(memory), block, 0);
      const auto from = matrix_of(x.floats(memory), block, 1);
      for (int64_t row = 0; row < block.rows.size; ++row) {
        cpu::softmax(block.columns.size, x.shape[classes],
                     {to.data + row * to.row_stride, to.column_stride, out.strides[classes]},
                     {from.data + row * from.row_stride, from.column_stride, x.strides[classes]});
      }
    });
  };
  builder.add_step({.kernel = "softmax",
                    .buffers = {out.buffer, x.buffer},
                    .units = loop.size(),
                    .work = 30 * x.size(),
                    .run = run},
                   x.shape);
  return true;
}

}  // namespace boxwright::plan
