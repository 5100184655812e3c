#include "formats/tflite/read.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/error.h"
#include "core/limits.h"
#include "core/shape.h"
#include "formats/expansion.h"
#include "formats/tflite/lower.h"

namespace boxwright::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;

using Indices = flatbuffers::Vector<int32_t>;

/// FlatBuffers leaves out an empty list.
template <class T>
size_t length_of(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? list->size() : 0;
}

template <class T>
const T& element_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int64_t index,
                    std::string_view what) {
  if (index < 0 || std::cmp_greater_equal(index, length_of(list))) {
    fail("the file is corrupt: it refers to {} {}, but has {}", what, index, length_of(list));
  }
  return *list->Get(index);
}

std::string_view text_of(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : "";
}

Shape shape_of(const Indices* dims) {
  limits::kTensorRank.check(length_of(dims), "a tensor");
  return dims != nullptr ? Shape(dims->begin(), dims->end()) : Shape{};
}

/// Undefined if unsupported.
DataType data_type_of(schema::TensorType type) {
  switch (type) {
    case schema::TensorType::FLOAT32: return DataType::float32;
    case schema::TensorType::FLOAT16: return DataType::float16;
    case schema::TensorType::INT32: return DataType::int32;
    case schema::TensorType::INT64: return DataType::int64;
    default: return DataType::undefined;
  }
}

TensorType declared_type(const schema::Tensor& tensor) {
  const bool has_signature = length_of(tensor.shape_signature()) > 0;
  Shape shape = shape_of(has_signature ? tensor.shape_signature() : tensor.shape());
  for (int64_t& dim : shape) dim = std::max(dim, kUnknownDim);
  return {data_type_of(tensor.type()), std::move(shape)};
}

/// Empty for a tensor that we can read.
std::string unsupported_kind(const schema::Tensor& tensor) {
  const schema::Quantization* quantization = tensor.quantization();
  const bool has_scale = quantization != nullptr && (length_of(quantization->scale()) > 0 ||
                                                     quantization->details_type() != 0);
  // Float tensors may carry the ranges that training recorded, which mean nothing at run time.
  if (has_scale && tensor.type() != schema::TensorType::FLOAT32) return "quantized tensors";
  if (tensor.sparsity() != nullptr) return "sparse tensors";
  if (tensor.is_variable()) return "variable tensors";
  if (tensor.external_buffer() != 0) return "tensors in external files";
  if (data_type_of(tensor.type()) != DataType::undefined) return {};
  const std::string_view name = schema::EnumNameTensorType(tensor.type());
  return name.empty() ? fmt::format("tensors of type {}", static_cast<int>(tensor.type()))
                      : fmt::format("{} tensors", name);
}

schema::BuiltinOperator builtin_of(const schema::OperatorCode& code) {
  return std::max(code.code(), schema::BuiltinOperator{code.short_code()});
}

std::string operator_name(const schema::OperatorCode& code) {
  const schema::BuiltinOperator builtin = builtin_of(code);
  if (builtin == schema::BuiltinOperator::CUSTOM) {
    return fmt::format("custom operator {}", text_of(code.custom_name()));
  }
  const std::string name = schema::EnumNameBuiltinOperator(builtin);
  return name.empty() ? fmt::format("builtin operator {}", static_cast<int>(builtin)) : name;
}

const schema::Model& verified_model(std::string_view content) {
  // Whatever lies past the reach of a FlatBuffer's offsets is buffer data.
  const size_t size = std::min<size_t>(content.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr flatbuffers::uoffset_t kMaxDepth = 64;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(content.data()), size, kMaxDepth,
                                 /*max tables*/ size);
  if (!schema::VerifyModelBuffer(verifier)) {
    fail("this TFLite file is truncated or corrupt; download or convert it again");
  }
  const schema::Model& model = *schema::GetModel(content.data());
  if (model.version() != kSchemaVersion) {
    fail(ErrorKind::unsupported, "TFLite schema version {} is not supported, only {}",
         model.version(), kSchemaVersion);
  }
  return model;
}

/// Imports the first subgraph. Only operators that we refuse can call the others.
class Importer {
 public:
  explicit Importer(std::string_view content)
      : content_(content),
        model_(verified_model(content)),
        main_(element_at(model_.subgraphs(), 0, "subgraph")),
        values_(length_of(main_.tensors())) {}

  Graph run() {
    limits::kGraphNodes.check(length_of(main_.operators()), "the graph");
    refuse_unsupported();
    graph_.name = text_of(main_.name());
    for (const int32_t index : copy_of(main_.inputs())) {
      define(index, graph_.add_input({name_at(index)}, declared_type(tensor_at(index))));
    }
    for (size_t i = 0; i < length_of(main_.operators()); ++i) {
      const schema::Operator& op = *main_.operators()->Get(i);
      const auto describe = [&] {
        return fmt::format("node \"{}\" ({})", label_of(op), operator_name(code_of(op)));
      };
      with_context(describe, [&] { add_operator(op); });
    }
    for (const int32_t index : copy_of(main_.outputs())) {
      graph_.add_output({name_at(index), value_at(index), {}, declared_type(tensor_at(index))});
    }
    if (graph_.outputs().empty()) fail("the graph has no outputs");
    return std::move(graph_);
  }

 private:
  void refuse_unsupported() {
    struct Occurrences {
      size_t count = 0;
      std::string first;
    };
    std::map<std::string, Occurrences> found;
    const auto note = [&](const std::string& what, const std::string& where) {
      meter_.charge(what.size());
      Occurrences& occurrences = found[what];
      if (occurrences.count++ == 0) occurrences.first = where;
    };
    for (size_t i = 0; i < length_of(main_.operators()); ++i) {
      const schema::Operator& op = *main_.operators()->Get(i);
      const schema::OperatorCode& code = code_of(op);
      if (find_lowering(builtin_of(code)) == nullptr) note(operator_name(code), label_of(op));
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      const std::string kind = unsupported_kind(tensor_at(i));
      if (!kind.empty()) note(kind, name_at(i));
    }
    if (found.empty()) return;
    std::string list;
    for (const auto& [what, occurrences] : found) {
      list += fmt::format("{} ({}, first at \"{}\"); ", what, occurrences.count, occurrences.first);
    }
    fail(ErrorKind::unsupported,
         "not supported in TFLite models: {}use a dense float model, or convert it to ONNX", list);
  }

  void add_operator(const schema::Operator& op) {
    if (length_of(op.outputs()) != 1) fail("expected one output, got {}", length_of(op.outputs()));
    Site site{graph_, op, {}, label_of(op)};
    for (const int32_t index : copy_of(op.inputs())) {
      site.operands.push_back(index == -1 ? Operand{}
                                          : Operand{value_at(index), &tensor_at(index)});
    }
    define(op.outputs()->Get(0), find_lowering(builtin_of(code_of(op)))(site));
  }

  void define(int32_t index, Value* value) {
    value->name = name_at(index);
    if (values_[index] != nullptr) fail("tensor \"{}\" is defined twice", value->name);
    values_[index] = value;
  }

  /// A tensor that nothing has written yet must be a constant.
  Value* value_at(int32_t index) {
    const schema::Tensor& tensor = tensor_at(index);
    if (values_[index] == nullptr) {
      const std::string context = fmt::format("tensor \"{}\"", name_at(index));
      define(index, graph_.add_constant(with_context(context, [&] { return decode(tensor); })));
    }
    return values_[index];
  }

  Tensor decode(const schema::Tensor& declaration) {
    const DataType type = data_type_of(declaration.type());
    const Shape shape = shape_of(declaration.shape());
    const std::string_view bytes = buffer_at(declaration.buffer());
    const size_t needed = checked_byte_size(type, shape);
    if (bytes.empty() && needed > 0) fail("it has no data, and no earlier node computes it");
    if (bytes.size() != needed) {
      fail("{}{} needs {} bytes, but the file has {}", name_of(type), format_shape(shape), needed,
           bytes.size());
    }
    meter_.charge(needed);
    Tensor tensor(type, shape);
    std::copy(bytes.begin(), bytes.end(), static_cast<char*>(tensor.data()));
    return tensor;
  }

  std::string_view buffer_at(uint32_t index) const {
    const schema::Buffer& buffer = element_at(model_.buffers(), index, "buffer");
    if (buffer.offset() > 1) {
      if (buffer.offset() > content_.size() || buffer.size() > content_.size() - buffer.offset()) {
        fail("the file is truncated: its data should be {} bytes from offset {}", buffer.size(),
             buffer.offset());
      }
      return content_.substr(buffer.offset(), buffer.size());
    }
    if (buffer.data() == nullptr) return {};
    return {reinterpret_cast<const char*>(buffer.data()->data()), buffer.data()->size()};
  }

  const schema::Tensor& tensor_at(int64_t index) const {
    return element_at(main_.tensors(), index, "tensor");
  }

  const schema::OperatorCode& code_of(const schema::Operator& op) const {
    return element_at(model_.operator_codes(), op.code_index(), "operator code");
  }

  std::string name_at(int64_t index) {
    const std::string_view name = text_of(tensor_at(index).name());
    meter_.charge(name.size());
    return name.empty() ? fmt::format("tensor{}", index) : std::string(name);
  }

  std::string label_of(const schema::Operator& op) {
    return length_of(op.outputs()) > 0 ? name_at(op.outputs()->Get(0)) : "";
  }

  std::vector<int32_t> copy_of(const Indices* indices) {
    if (indices == nullptr) return {};
    meter_.charge(indices->size() * sizeof(Port));
    return {indices->begin(), indices->end()};
  }

  std::string_view content_;
  const schema::Model& model_;
  const schema::Subgraph& main_;
  /// By tensor index.
  std::vector<Value*> values_;
  Graph graph_;
  ExpansionMeter meter_;
};

}  // namespace

Model read_model(std::string_view content) {
  return {Importer(content).run(), {{"", kLoweredOpset}}, {}};
}

}  // namespace boxwright::tflite
