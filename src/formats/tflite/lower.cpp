#include "formats/tflite/lower.h"

#include "core/error.h"
#include "core/limits.h"
#include "core/tensor.h"

namespace boxwright::tflite {
namespace {

Value* emit(const Site& site, const std::string& op_type, const std::vector<Value*>& inputs,
            Attributes attributes = {}) {
  Operation operation{op_type, kLoweredOpset, std::move(attributes), site.name + "/" + op_type};
  return site.graph.add_node(std::move(operation), inputs)->output();
}

Value* optional_input(const Site& site, size_t index) {
  return index < site.operands.size() ? site.operands[index].value : nullptr;
}

Value* input(const Site& site, size_t index) {
  Value* value = optional_input(site, index);
  if (value == nullptr) fail("input {} is missing", index);
  return value;
}

/// The last dimension that the file gives to a 4-D input; 0 if it gives none.
int64_t declared_channels(const Site& site, size_t index) {
  input(site, index);
  const auto* shape = site.operands[index].declaration->shape();
  return shape != nullptr && shape->size() == 4 ? std::max(shape->Get(3), 0) : 0;
}

template <class Options>
const Options& options_of(const Site& site) {
  const Options* options = site.op.options_as<Options>();
  if (options == nullptr) fail("its options are missing");
  return *options;
}

Value* transpose(const Site& site, Value* x, Ints permutation) {
  return emit(site, "Transpose", {x}, {{"perm", std::move(permutation)}});
}
Value* to_nchw(const Site& site, Value* x) { return transpose(site, x, {0, 3, 1, 2}); }
Value* to_nhwc(const Site& site, Value* x) { return transpose(site, x, {0, 2, 3, 1}); }

Value* cast(const Site& site, Value* x, DataType type) {
  return emit(site, "Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value* clip(const Site& site, Value* x, float low, float high) {
  Graph& graph = site.graph;
  return emit(site, "Clip",
              {x, graph.add_constant(make_scalar(low)), graph.add_constant(make_scalar(high))});
}

Value* activate(const Site& site, Value* x, schema::Activation activation) {
  switch (activation) {
    case schema::Activation::NONE: return x;
    case schema::Activation::RELU: return emit(site, "Relu", {x});
    case schema::Activation::RELU_N1_TO_1: return clip(site, x, -1, 1);
    case schema::Activation::RELU6: return clip(site, x, 0, 6);
    default:
      // TFLite's own kernels ignore or reject TANH and SIGN_BIT here, so they have no one meaning.
      fail(ErrorKind::unsupported, "fused activation {} ({}) is not supported",
           static_cast<int>(activation), schema::EnumNameActivation(activation));
  }
}

template <class Options>
Attributes window_attributes(const Options& options) {
  const schema::Padding padding = options.padding();
  if (padding != schema::Padding::SAME && padding != schema::Padding::VALID) {
    fail("padding {} is neither SAME nor VALID", static_cast<int>(padding));
  }
  return {{"auto_pad", std::string(padding == schema::Padding::SAME ? "SAME_UPPER" : "VALID")},
          {"strides", Ints{options.stride_h(), options.stride_w()}}};
}

template <class Options>
Value* convolve(const Site& site, const Options& options, Value* weights, int64_t groups) {
  Attributes attributes = window_attributes(options);
  attributes.set("dilations", Ints{options.dilation_h(), options.dilation_w()});
  attributes.set("group", groups);
  std::vector<Value*> inputs{to_nchw(site, input(site, 0)), weights};
  if (Value* bias = optional_input(site, 2)) inputs.push_back(bias);
  Value* y = emit(site, "Conv", inputs, std::move(attributes));
  return to_nhwc(site, activate(site, y, options.activation()));
}

/// Weights are [out, height, width, in / groups].
Value* lower_conv(const Site& site) {
  const int64_t per_group = declared_channels(site, 1);
  const int64_t groups = per_group > 0 ? declared_channels(site, 0) / per_group : 1;
  return convolve(site, options_of<schema::ConvOptions>(site), to_nchw(site, input(site, 1)),
                  std::max<int64_t>(groups, 1));
}

/// Weights are [1, height, width, in * multiplier].
Value* lower_depthwise(const Site& site) {
  const auto& options = options_of<schema::DepthwiseOptions>(site);
  // The stored multiplier is often wrong, and TFLite ignores it.
  int64_t groups = declared_channels(site, 0);
  if (groups == 0) groups = declared_channels(site, 1) / std::max(options.depth_multiplier(), 1);
  return convolve(site, options, transpose(site, input(site, 1), {3, 0, 1, 2}), groups);
}

Value* pool(const Site& site, const std::string& op_type) {
  const auto& options = options_of<schema::PoolOptions>(site);
  Attributes attributes = window_attributes(options);
  attributes.set("kernel_shape", Ints{options.filter_h(), options.filter_w()});
  Value* y = emit(site, op_type, {to_nchw(site, input(site, 0))}, std::move(attributes));
  return to_nhwc(site, activate(site, y, options.activation()));
}

template <class Options>
Value* arithmetic(const Site& site, const std::string& op_type) {
  Value* y = emit(site, op_type, {input(site, 0), input(site, 1)});
  const Options* options = site.op.options_as<Options>();
  return options != nullptr ? activate(site, y, options->activation()) : y;
}

template <class Options>
Value* resize(const Site& site, const std::string& mode) {
  const Options* options = site.op.options_as<Options>();
  const bool corners = options != nullptr && options->align_corners();
  const bool centres = options != nullptr && options->half_pixel_centers();
  if (corners && centres) fail("align_corners and half_pixel_centers exclude each other");
  const std::string coordinates = corners ? "align_corners" : centres ? "half_pixel" : "asymmetric";
  Attributes attributes{
      {"mode", mode}, {"axes", Ints{2, 3}}, {"coordinate_transformation_mode", coordinates}};
  if (mode == "nearest") {
    attributes.set("nearest_mode", corners || centres ? "round_prefer_ceil" : "floor");
  }
  Value* sizes = cast(site, input(site, 1), DataType::int64);
  Value* x = to_nchw(site, input(site, 0));
  return to_nhwc(site, emit(site, "Resize", {x, nullptr, nullptr, sizes}, std::move(attributes)));
}

/// TFLite has a (before, after) pair per axis; ONNX has all befores, then all afters.
Value* lower_pad(const Site& site) {
  Value* rows = transpose(site, cast(site, input(site, 1), DataType::int64), {1, 0});
  Value* pads = emit(site, "Reshape", {rows, site.graph.add_constant(make_vector(Ints{-1}))});
  return emit(site, "Pad", {input(site, 0), pads});
}

/// The shape is the second input if that is a vector, and otherwise an option.
Value* lower_reshape(const Site& site) {
  Value* shape = optional_input(site, 1);
  const auto* declared = shape != nullptr ? site.operands[1].declaration->shape() : nullptr;
  if (declared != nullptr && declared->size() == 1) {
    shape = cast(site, shape, DataType::int64);
  } else {
    const auto* dims = options_of<schema::ReshapeOptions>(site).new_shape();
    if (dims == nullptr) fail("it has no new shape");
    limits::kTensorRank.check(dims->size(), "the new shape");
    shape = site.graph.add_constant(make_vector(Ints(dims->begin(), dims->end())));
  }
  return emit(site, "Reshape", {input(site, 0), shape}, {{"allowzero", int64_t{1}}});
}

Value* lower_concatenation(const Site& site) {
  const auto& options = options_of<schema::ConcatenationOptions>(site);
  std::vector<Value*> inputs(site.operands.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = input(site, i);
  Value* y = emit(site, "Concat", inputs, {{"axis", int64_t{options.axis()}}});
  return activate(site, y, options.activation());
}

Value* lower_dequantize(const Site& site) {
  Value* x = input(site, 0);
  if (site.operands[0].declaration->type() != schema::TensorType::FLOAT16) {
    fail(ErrorKind::unsupported, "only float16 can be dequantized");
  }
  return cast(site, x, DataType::float32);
}

}  // namespace

Lowering find_lowering(schema::BuiltinOperator code) {
  using enum schema::BuiltinOperator;
  switch (code) {
    case CONV_2D: return lower_conv;
    case DEPTHWISE_CONV_2D: return lower_depthwise;
    case MAX_POOL_2D: return [](const Site& s) { return pool(s, "MaxPool"); };
    case AVERAGE_POOL_2D: return [](const Site& s) { return pool(s, "AveragePool"); };
    case ADD: return [](const Site& s) { return arithmetic<schema::AddOptions>(s, "Add"); };
    case SUB: return [](const Site& s) { return arithmetic<schema::SubOptions>(s, "Sub"); };
    case MUL: return [](const Site& s) { return arithmetic<schema::MulOptions>(s, "Mul"); };
    case RELU: return [](const Site& s) { return emit(s, "Relu", {input(s, 0)}); };
    case RELU6: return [](const Site& s) { return clip(s, input(s, 0), 0, 6); };
    case LOGISTIC: return [](const Site& s) { return emit(s, "Sigmoid", {input(s, 0)}); };
    case PRELU: return [](const Site& s) { return emit(s, "PRelu", {input(s, 0), input(s, 1)}); };
    case RESIZE_BILINEAR:
      return [](const Site& s) { return resize<schema::BilinearOptions>(s, "linear"); };
    case RESIZE_NEAREST_NEIGHBOR:
      return [](const Site& s) { return resize<schema::NearestOptions>(s, "nearest"); };
    case PAD: return lower_pad;
    case RESHAPE: return lower_reshape;
    case CONCATENATION: return lower_concatenation;
    case DEQUANTIZE: return lower_dequantize;
    default: return nullptr;
  }
}

}  // namespace boxwright::tflite
