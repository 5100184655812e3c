#include <algorithm>
#include <array>

#include "kernels/cpu/elementwise.h"

namespace boxwright::cpu {

void softmax(int64_t rows, int64_t columns, Matrix<float> out, Matrix<const float> x) {
  // Detectors have many rows of few classes. Walking down the columns of a block of rows keeps the
  // loops long and their iterations independent, and one call exponentiates the whole block.
  constexpr int64_t kBlock = 64;
  std::array<float, kBlock> per_row;
  for (int64_t start = 0; start < rows; start += kBlock) {
    const int64_t count = std::min(kBlock, rows - start);
    const float* from = x.data + start * x.row_stride;
    float* to = out.data + start * out.row_stride;
    const auto for_each_element = [&](const auto& body) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = 0; row < count; ++row) {
          body(per_row[row], from[row * x.row_stride + column * x.column_stride],
               to[row * out.row_stride + column * out.column_stride]);
        }
      }
    };

    for (int64_t row = 0; row < count; ++row) per_row[row] = from[row * x.row_stride];
    for_each_element([](float& peak, float logit, float&) { peak = std::max(peak, logit); });
    for_each_element([](float peak, float logit, float& result) { result = logit - peak; });
    elementwise({Function::exp}, count, columns, {to, out.row_stride, out.column_stride},
                {to, out.row_stride, out.column_stride});
    per_row.fill(0);
    for_each_element([](float& sum, float, float power) { sum += power; });
    for (float& sum : per_row) sum = 1 / sum;
    for_each_element([](float reciprocal, float, float& result) { result *= reciprocal; });
  }
}

}  // namespace boxwright::cpu
