#pragma once

#include "bindings.h"
#include "boxwright/tensor.h"

namespace boxwright::python {

using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;

/// The type is undefined if it is none of ours.
TensorView view_of(const InputArray& array);

nb::object to_numpy(Tensor tensor);

}  // namespace boxwright::python
