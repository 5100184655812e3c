#include "heads/field.h"

#include <algorithm>
#include <cassert>

#include "core/error.h"
#include "core/shape.h"

namespace boxwright {
namespace {

size_t find_output(const OutputRef& output, std::span<const std::string> names) {
  const auto* name = std::get_if<std::string>(&output);
  const size_t position =
      name != nullptr ? std::ranges::find(names, *name) - names.begin() : std::get<int>(output);
  if (position < names.size()) return position;
  std::string known;
  for (size_t i = 0; i < names.size(); ++i) {
    known += fmt::format("{}{} \"{}\"", i == 0 ? "" : ", ", i, names[i]);
  }
  fail("there is no output {}; the outputs are {}",
       name != nullptr ? '"' + *name + '"' : std::to_string(std::get<int>(output)), known);
}

}  // namespace

BoundField::BoundField(std::string role, const Field& field,
                       std::span<const std::string> output_names)
    : role_(std::move(role)), columns_(field.columns) {
  for (const OutputRef& output : field.outputs) {
    positions_.push_back(with_context(role_, [&] { return find_output(output, output_names); }));
    names_.push_back(output_names[positions_.back()]);
  }
}

BoundField::Extent BoundField::measure(std::span<const Shape> shapes) const {
  Extent extent;
  for (const size_t position : positions_) {
    const std::span shape(shapes[position]);
    if (shape.size() < 2) {
      fail("{} must have a row per box, so two axes or more", describe(shapes));
    }
    const auto leading = shape.first(shape.size() - 1);
    const int64_t rows = is_static(leading) ? element_count(leading) : kUnknownDim;
    extent.rows_per_output.push_back(rows);
    extent.rows =
        rows == kUnknownDim || extent.rows == kUnknownDim ? kUnknownDim : extent.rows + rows;

    if (shape.back() == kUnknownDim) continue;
    if (const int needed = columns_.end.value_or(columns_.first + 1); needed > shape.back()) {
      fail("{} needs {} columns, not {}", describe(shapes), needed, shape.back());
    }
    if (extent.columns != kUnknownDim && extent.columns != columns_of(shape.back())) {
      fail("{} must have the same number of columns in each output", describe(shapes));
    }
    extent.columns = columns_of(shape.back());
  }
  return extent;
}

std::string BoundField::describe(std::span<const Shape> shapes) const {
  std::string text = role_ + " (";
  if (columns_.first > 0 || columns_.end) {
    text += fmt::format("columns [{}, {}] of ", columns_.first,
                        columns_.end ? std::to_string(*columns_.end) : "end");
  }
  for (size_t i = 0; i < positions_.size(); ++i) {
    text += fmt::format("{} \"{}\" {}", i == 0 ? "output" : ",", names_[i],
                        format_shape(shapes[positions_[i]]));
  }
  return text + ")";
}

int64_t BoundField::columns(std::span<const Tensor> outputs) const {
  return columns_of(outputs[positions_.front()].shape().back());
}

const float* BoundField::row(std::span<const Tensor> outputs, int64_t index) const {
  for (const size_t position : positions_) {
    const Tensor& output = outputs[position];
    const int64_t width = output.shape().back();
    if (index * width < output.size()) {
      return &output.values<float>()[index * width + columns_.first];
    }
    index -= output.size() / width;
  }
  assert(false && "the row is beyond the outputs");
  return nullptr;
}

}  // namespace boxwright
