#include <fmt/core.h>

#include "kernels/cpu/pool.h"
#include "kernels/cpu/resample.h"
#include "plan/lower/lower.h"
#include "plan/lower/spatial.h"

namespace boxwright::plan {
namespace {

/// Adds a step that calls `kernel(in, out, cells)`.
template <class Kernel>
void add_sampling_step(const Node& node, Builder& builder, const std::string& name, int64_t taps,
                       Kernel kernel) {
  const View in = builder.with_channels_last(node.input(0));
  const View out = builder.place_contiguous(node.output(), kChannelsLast);
  const CellUnits cell_units(out.shape);
  const auto run = [=](Memory memory, cpu::Range units) {
    cell_units.for_each(units, [&](int64_t image, const cpu::Rect& cells) {
      kernel(image_of<const float>(in, memory, image), image_of(out, memory, image), cells);
    });
  };
  builder.add_step({.kernel = name,
                    .buffers = {in.buffer, out.buffer},
                    .units = cell_units.count(),
                    .work = out.size() * (taps + 1),
                    .run = run},
                   out.shape);
}

bool every_window_holds_input(const cpu::WindowAxis& axis, int64_t outputs) {
  bool holds = true;
  axis.for_each_band({0, outputs}, [&](const cpu::Band& band) { holds &= band.taps.size() > 0; });
  return holds;
}

bool keeps_axis(const std::vector<ops::Sample>& samples, int64_t input_size) {
  int64_t position = 0;
  for (const ops::Sample& sample : samples) {
    if (sample.low != position++ || (sample.fraction != 0 && sample.high != sample.low)) {
      return false;
    }
  }
  return position == input_size;
}

std::vector<cpu::Blend> blends_of(const std::vector<ops::Sample>& samples) {
  std::vector<cpu::Blend> blends;
  blends.reserve(samples.size());
  for (const auto& [low, high, fraction] : samples) blends.push_back({low, high, fraction});
  return blends;
}

}  // namespace

bool lower_pool(const Node& node, Builder& builder) {
  const bool is_max = node.is("MaxPool") || node.is("GlobalMaxPool");
  const bool is_average = node.is("AveragePool") || node.is("GlobalAveragePool");
  const Shape& input = shape_of(node.input(0));
  if (!(is_max || is_average) || input.size() != 4) return false;

  const cpu::Window2d window = node.op_type.starts_with("Global")
                                   ? cpu::Window2d{{input[2], input[2]}, {input[3], input[3]}}
                                   : window_2d_of(node);
  const Shape& output = shape_of(node.output());
  if (!every_window_holds_input(window.y, output[2]) ||
      !every_window_holds_input(window.x, output[3])) {
    return false;
  }
  cpu::Pooling pooling = is_max ? cpu::Pooling::max : cpu::Pooling::average;
  if (is_average && node.attributes.get<int64_t>("count_include_pad", 0) != 0) {
    pooling = cpu::Pooling::average_with_padding;
  }
  add_sampling_step(
      node, builder,
      fmt::format("{} pool {}x{}", is_max ? "max" : "average", window.y.kernel, window.x.kernel),
      std::min(window.y.kernel, input[2]) * std::min(window.x.kernel, input[3]),
      [=, channels = input[1]](const cpu::Source& in, const cpu::Target& out,
                               const cpu::Rect& cells) {
        cpu::pool(pooling, window, channels, in, out, cells);
      });
  return true;
}

bool lower_resize(const Node& node, Builder& builder) {
  const Shape& input = shape_of(node.input(0));
  if (!(node.is("Resize") || node.is("Upsample")) || input.size() != 4) return false;
  const auto samples = ops::resize_samples_of(node);
  if (!samples || !keeps_axis((*samples)[0], input[0]) || !keeps_axis((*samples)[1], input[1])) {
    return false;
  }
  add_sampling_step(
      node, builder, "resize " + node.attributes.get<std::string>("mode", "nearest"), 1,
      [rows = blends_of((*samples)[2]), columns = blends_of((*samples)[3]), channels = input[1]](
          const cpu::Source& in, const cpu::Target& out, const cpu::Rect& cells) {
        cpu::resample(rows, columns, channels, in, out, cells);
      });
  return true;
}

}  // namespace boxwright::plan
