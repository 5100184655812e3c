#include <fmt/core.h>

#include <array>

#include "kernels/cpu/dense_conv.h"
#include "kernels/cpu/depthwise_conv.h"
#include "plan/lower/elementwise.h"
#include "plan/lower/lower.h"
#include "plan/lower/spatial.h"

namespace boxwright::plan {
namespace {

/// Up to this many planes are read where they are. More would thrash the cache.
constexpr int64_t kMaxPlanarChannels = 4;

/// The operands of a convolution step, all with axes N, C, H, W.
struct Convolution {
  cpu::Window2d window;
  View in;
  View out;
  FusedEpilogue epilogue;

  template <class Body>
  void for_each_view(const Body& body) {
    body(in);
    body(out);
    for (FusedEpilogue::Stage& stage : epilogue.stages) {
      if (stage.operand) body(*stage.operand);
    }
  }
};

/// A matrix, or anything that reshapes to one, as a single row of pixels with a channel per column.
std::optional<View> as_pixel_row(const View& matrix) {
  const int64_t columns = matrix.shape.back();
  const auto row = matrix.reshaped({1, 1, matrix.size() / columns, columns});
  return row ? std::optional(row->transposed(inverse(kChannelsLast))) : std::nullopt;
}

bool is_pointwise(const cpu::WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
}

/// A pointwise convolution has no rows to respect, so threads can split it evenly at any pixel.
void merge_rows(Convolution& conv) {
  Convolution merged = conv;
  bool possible = true;
  merged.for_each_view([&](View& view) {
    const auto row = as_pixel_row(view.transposed(kChannelsLast));
    possible &= row.has_value();
    view = row.value_or(view);
  });
  merged.window = {.x = {merged.in.shape[3]}};
  if (possible) conv = std::move(merged);
}

/// Adds a step that calls `kernel(group, window, in, out, epilogue, cells)`.
template <class Kernel>
void add_conv_step(Builder& builder, Convolution conv, const std::string& name, int64_t groups,
                   int64_t products_per_output, Kernel kernel) {
  const CellUnits cell_units(conv.out.shape, cpu::kDenseGroup);
  Step step{.kernel = name + conv.epilogue.suffix, .units = cell_units.count()};
  step.multiply_adds = checked_multiply(conv.out.size(), products_per_output);
  step.work = step.multiply_adds / 4 + conv.in.size() + conv.out.size();
  conv.for_each_view([&](const View& view) { step.buffers.push_back(view.buffer); });

  step.run = [=](Memory memory, cpu::Range units) {
    cell_units.for_each(units, [&](int64_t image, const cpu::Rect& cells) {
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t first_input = group * conv.in.shape[1] / groups;
        const int64_t first_output = group * conv.out.shape[1] / groups;
        std::array<cpu::Stage, FusedEpilogue::kMaxStages> stages;
        size_t count = 0;
        for (const auto& [op, operand] : conv.epilogue.stages) {
          stages[count++] = {op, operand
                                     ? image_of<const float>(*operand, memory, image, first_output)
                                     : cpu::Source{}};
        }
        kernel(group, conv.window, image_of<const float>(conv.in, memory, image, first_input),
               image_of(conv.out, memory, image, first_output), cpu::Epilogue(stages.data(), count),
               cells);
      }
    });
  };
  builder.add_step(std::move(step), shape_of(conv.epilogue.result));
}

const float* floats_of(const Tensor* tensor) {
  return tensor != nullptr ? tensor->values<float>().data() : nullptr;
}

/// `filter` describes one group's part of `weights`.
void add_dense_step(Builder& builder, Convolution conv, const std::string& name,
                    const Tensor& weights, const Tensor* bias, const cpu::FilterView& filter,
                    int64_t groups) {
  const std::string variant = fmt::format("dense {} x {} x {} by {}", groups, filter.outputs,
                                          filter.inputs, filter.output_stride);
  const auto packed = builder.weights().get(weights, bias, variant, [&] {
    std::vector<cpu::DenseWeights> per_group;
    for (int64_t first = 0; first < groups * filter.outputs; first += filter.outputs) {
      cpu::FilterView part = filter;
      part.data += first * filter.output_stride;
      per_group.push_back(
          cpu::pack_dense(part, bias != nullptr ? floats_of(bias) + first : nullptr));
    }
    return per_group;
  });
  add_conv_step(builder, std::move(conv), name, groups, filter.inputs * filter.taps,
                [packed](int64_t group, const auto&... arguments) {
                  cpu::dense_conv((*packed)[group], arguments...);
                });
}

void add_depthwise_step(Builder& builder, Convolution conv, const std::string& name,
                        const Tensor& weights, const Tensor* bias) {
  const int64_t channels = weights.shape()[0];
  const int64_t taps = weights.size() / channels;
  const auto packed = builder.weights().get(weights, bias, "depthwise", [&] {
    return cpu::pack_depthwise(floats_of(&weights), channels, taps, floats_of(bias));
  });
  add_conv_step(builder, std::move(conv), name, 1, taps,
                [packed](int64_t /*group*/, const auto&... arguments) {
                  cpu::depthwise_conv(*packed, arguments...);
                });
}

/// "3x3/2", or "3x3 dilated".
std::string describe_window(const cpu::Window2d& window) {
  const int64_t stride = std::max(window.y.stride, window.x.stride);
  return fmt::format("{}x{}{}{}", window.y.kernel, window.x.kernel,
                     stride > 1 ? fmt::format("/{}", stride) : "",
                     window.y.dilation > 1 || window.x.dilation > 1 ? " dilated" : "");
}

/// Whether input 1 is a constant filter, and input 2 constant or absent.
bool has_constant_weights(const Node& node, size_t rank) {
  const Tensor* weights = node.constant_input(1);
  return weights != nullptr && weights->rank() == rank &&
         (node.input(2) == nullptr || node.constant_input(2) != nullptr);
}

}  // namespace

bool lower_conv(const Node& node, Builder& builder) {
  if (!node.is("Conv") || !has_constant_weights(node, 4)) return false;
  const Tensor& weights = *node.constant_input(1);
  const Tensor* bias = node.constant_input(2);
  const int64_t groups = node.attributes.get<int64_t>("group", 1);
  const int64_t outputs = weights.shape()[0] / groups;
  const int64_t inputs = weights.shape()[1];
  const bool is_depthwise = inputs == 1 && outputs == 1;

  Convolution conv{window_2d_of(node)};
  conv.in = !is_depthwise && inputs <= kMaxPlanarChannels
                ? builder.view_of(node.input(0))
                : builder.with_channels_last(node.input(0));
  conv.epilogue = fuse_epilogue(node.output(), builder);
  conv.out = builder.place_contiguous(conv.epilogue.result, kChannelsLast);

  if (is_depthwise) {
    add_depthwise_step(builder, conv, "depthwise " + describe_window(conv.window), weights, bias);
    return true;
  }
  std::string name = "dense " + describe_window(conv.window);
  if (is_pointwise(conv.window.y) && is_pointwise(conv.window.x)) {
    name = "pointwise";
    merge_rows(conv);
  }
  const int64_t taps = weights.shape()[2] * weights.shape()[3];
  add_dense_step(builder, std::move(conv), groups > 1 ? "grouped " + name : name, weights, bias,
                 {floats_of(&weights), outputs, inputs, taps, inputs * taps, taps}, groups);
  return true;
}

bool lower_matrix_product(const Node& node, Builder& builder) {
  if (!(node.is("MatMul") || node.is("Gemm")) || !has_constant_weights(node, 2)) return false;
  const Tensor& weights = *node.constant_input(1);
  const Tensor* bias = node.constant_input(2);
  const Shape& shape = shape_of(node.output());
  const int64_t outputs = shape.back();
  const int64_t inputs = weights.size() / outputs;
  const bool is_bias_per_column =
      bias == nullptr || bias->shape() == Shape{outputs} || bias->shape() == Shape{1, outputs};
  if (!is_bias_per_column || node.attributes.get<float>("alpha", 1) != 1 ||
      node.attributes.get<float>("beta", 1) != 1) {
    return false;
  }

  const auto pixel_row = [&](const View& view) {
    if (const auto row = as_pixel_row(view)) return *row;
    return *as_pixel_row(builder.with_row_major(view));
  };
  View in = builder.view_of(node.input(0));
  if (node.attributes.get<int64_t>("transA", 0) != 0) in = in.transposed({1, 0});
  if (!in.is_contiguous_along(in.shape.size() - 1)) in = builder.with_row_major(in);
  Convolution conv{.in = pixel_row(in), .epilogue = fuse_epilogue(node.output(), builder)};
  conv.window.x.input_size = conv.in.shape[3];
  for (FusedEpilogue::Stage& stage : conv.epilogue.stages) {
    if (stage.operand) stage.operand = pixel_row(*stage.operand);
  }
  conv.out = *as_pixel_row(
      builder.place(conv.epilogue.result, row_major_order(shape.size()), [](const View& view) {
        return view.is_contiguous_along(view.shape.size() - 1) && as_pixel_row(view);
      }));

  const bool is_transposed = node.attributes.get<int64_t>("transB", 0) != 0;
  add_dense_step(builder, std::move(conv), "matrix product", weights, bias,
                 {floats_of(&weights), outputs, inputs, 1, is_transposed ? inputs : 1,
                  is_transposed ? 1 : outputs},
                 1);
  return true;
}

}  // namespace boxwright::plan
