// The CUDA extension. It is private, and boxwright.torch chooses every type and layout.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels/cuda/border_align.cuh"

namespace boxwright::cuda {
namespace {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ndim<4>>;
using Boxes = nb::ndarray<nb::shape<-1, -1, 4>>;

Element element_of(const Array& array) {
  if (array.itemsize() == 8) return Element::float64;
  if (array.itemsize() == 4) return Element::float32;
  const bool is_brain = array.dtype().code == static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat);
  return is_brain ? Element::bfloat16 : Element::float16;
}

BorderAlign describe(const Array& map, const Boxes& boxes, int64_t pool_size, const Array& maxima,
                     const Array& argmax) {
  BorderAlign call;
  call.element = element_of(maxima);
  call.images = map.shape_ptr()[0];
  call.channels = maxima.shape_ptr()[1];
  call.height = map.shape_ptr()[2];
  call.width = map.shape_ptr()[3];
  call.box_count = boxes.shape_ptr()[1];
  call.pool_size = pool_size;
  call.map = map.data();
  call.boxes = boxes.data();
  call.maxima = maxima.data();
  call.argmax = argmax.data();
  call.argmax_bytes = static_cast<int>(argmax.itemsize());
  // A traced model calls the operator without the checks that are in Python.
  const auto is_like_result = [&](const Array& array) {
    return std::equal(
        array.shape_ptr(), array.shape_ptr() + 4,
        std::array<int64_t, 4>{call.images, call.channels, call.box_count, 4}.begin());
  };
  if (!is_like_result(maxima) || !is_like_result(argmax) || boxes.shape(0) != map.shape(0) ||
      map.shape(1) != 4 * maxima.shape(1) || call.height == 0 || call.width == 0 || pool_size < 1) {
    throw std::invalid_argument(
        "border_align: expected an input of [N, 4 * C, H, W] with H and W above 0, boxes of "
        "[N, K, 4] and a pool_size of at least 1");
  }
  for (size_t axis = 0; axis < 4; ++axis) {
    call.map_strides[axis] = map.stride(axis);
    call.maxima_strides[axis] = maxima.stride(axis);
  }
  return call;
}

Queue queue_of(const Array& array, uintptr_t stream) {
  if (array.device_type() == nb::device::cpu::value) return {};
  return {array.device_id(), reinterpret_cast<void*>(stream)};  // NOLINT(performance-no-int-to-ptr)
}

void check_launch(const char* failure) {
  if (failure != nullptr) throw std::runtime_error(std::string("border_align: CUDA: ") + failure);
}

void forward(const Array& input, const Boxes& boxes, int64_t pool_size, const Array& output,
             const Array& argmax, uintptr_t stream) {
  check_launch(describe(input, boxes, pool_size, output, argmax).forward(queue_of(input, stream)));
}

void backward(const Array& grad_output, const Boxes& boxes, const Array& argmax, int64_t pool_size,
              const Array& grad_input, uintptr_t stream, bool deterministic) {
  check_launch(describe(grad_input, boxes, pool_size, grad_output, argmax)
                   .backward(queue_of(grad_input, stream), deterministic));
}

}  // namespace
}  // namespace boxwright::cuda

NB_MODULE(_cuda, module) {  // NOLINT(performance-unnecessary-value-param)
  const nanobind::call_guard<nanobind::gil_scoped_release> without_gil;
  module.def("border_align_forward", boxwright::cuda::forward, without_gil);
  module.def("border_align_backward", boxwright::cuda::backward, without_gil);
}
