#include "boxwright/session.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "bindings.h"
#include "core/error.h"
#include "interpret/interpret.h"

namespace boxwright::python {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;

constexpr std::array kNumpyTypes = {DataType::float32, DataType::float64, DataType::float16,
                                    DataType::int8,    DataType::int16,   DataType::int32,
                                    DataType::int64,   DataType::uint8,   DataType::uint16,
                                    DataType::uint32,  DataType::uint64,  DataType::boolean};

nb::dlpack::dtype dtype_of(DataType type) {
  using Code = nb::dlpack::dtype_code;
  const std::string_view name = name_of(type);
  if (type == DataType::bfloat16) fail(ErrorKind::unsupported, "NumPy has no type for {}", name);
  const Code code = name.starts_with("float")  ? Code::Float
                    : name.starts_with("int")  ? Code::Int
                    : name.starts_with("uint") ? Code::UInt
                                               : Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

TensorView view_of(const InputArray& array) {
  TensorView view{.data = array.data()};
  for (const DataType type : kNumpyTypes) {
    if (dtype_of(type) == array.dtype()) view.type = type;
  }
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    view.shape.push_back(static_cast<int64_t>(array.shape(axis)));
    view.strides.push_back(array.stride(axis));
  }
  return view;
}

nb::object to_numpy(Tensor tensor) {
  const auto [kept, owner] = keep_alive(std::move(tensor));
  const std::vector<size_t> shape(kept->shape().begin(), kept->shape().end());
  return nb::cast(nb::ndarray<nb::numpy>(kept->data(), shape.size(), shape.data(), owner, nullptr,
                                         dtype_of(kept->type())));
}

nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list described;
  for (const TensorInfo& info : infos) {
    nb::list dim_names;
    for (const std::string& name : info.dim_names) dim_names.append(to_str(name));
    described.append(
        nb::make_tuple(to_str(info.name), to_str(name_of(info.type)), info.shape, dim_names));
  }
  return described;
}

nb::list run_session(const InferenceSession& session, const std::vector<InputArray>& arrays) {
  std::vector<TensorView> views(arrays.size());
  std::transform(arrays.begin(), arrays.end(), views.begin(), view_of);
  nb::list results;
  for (Tensor& result : without_gil([&] { return session.run(views); })) {
    results.append(to_numpy(std::move(result)));
  }
  return results;
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<InferenceSession>(module, "Session")
      .def(
          "__init__",
          [](InferenceSession* self, const std::filesystem::path& model, int threads,
             std::vector<std::string> outputs) {
            new (self) InferenceSession(model, {threads, std::move(outputs)});
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("inputs", [](const InferenceSession& self) { return describe(self.inputs()); })
      .def("outputs", [](const InferenceSession& self) { return describe(self.outputs()); })
      .def("run", run_session);
  module.def("supported_operators", supported_operators);
}

}  // namespace boxwright::python
