#include "functions/border_align.h"

#include "arrays.h"
#include "bindings.h"
#include "boxwright/ops.h"

namespace boxwright::python {
namespace {

using OutputArray = nb::ndarray<nb::device::cpu>;

ResultView result_view_of(const OutputArray& array) { return {view_of(InputArray(array))}; }

}  // namespace

void bind_border_align(nb::module_& module) {
  module.def("border_align",
             [](const InputArray& input, const InputArray& boxes, int64_t pool_size, int threads) {
               return to_numpy(without_gil([&] {
                 return border_align(view_of(input), view_of(boxes), pool_size, threads);
               }));
             });
  module.def(
      "border_align_forward",
      [](const InputArray& input, const InputArray& boxes, int64_t pool_size,
         const OutputArray& output, const OutputArray& argmax, int threads) {
        border_align_forward(view_of(input), view_of(boxes), pool_size, result_view_of(output),
                             result_view_of(argmax), threads);
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "border_align_backward",
      [](const InputArray& grad_output, const InputArray& boxes, const InputArray& argmax,
         int64_t pool_size, const OutputArray& grad_input, int threads) {
        border_align_backward(view_of(grad_output), view_of(boxes), view_of(argmax), pool_size,
                              result_view_of(grad_input), threads);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace boxwright::python
