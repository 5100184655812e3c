// Operators that choose elements by their values.
#include "core/tensor.h"
#include "formats/tensorflow/lower/operators.h"

namespace boxwright::tensorflow {
namespace {

Results lower_top_k(const Site& s) {
  Builder& b = s.builder;
  Values top = b.add({.op_type = "TopK"}, {s.input(0), b.reshape(s.sizes(1), {1})}, 2);
  top[1] = b.cast(top[1], s.type("index_type", DataType::int32));
  return top;
}

Results lower_where(const Site& s) {
  return s.builder.transpose(s.builder.add("NonZero", {s.input(0)}), {1, 0});
}

/// The indices of the boxes that stay. Each version added an input, and the first has neither
/// threshold as one.
Value* suppress(const Site& s) {
  Builder& b = s.builder;
  Value* iou = s.optional_input(3);
  if (iou == nullptr) iou = b.constant(make_scalar(s.attributes.get<float>("iou_threshold", 0.5F)));
  Values inputs{b.unsqueeze(s.input(0), {0}), b.unsqueeze(s.input(1), {0, 1}),
                b.reshape(s.sizes(2), {1}), b.reshape(iou, {1})};
  if (Value* score = s.optional_input(4)) inputs.push_back(b.reshape(score, {1}));
  Value* rows = b.add("NonMaxSuppression", inputs);
  return b.cast(b.squeeze(b.slice(rows, 1, 2, 3), {1}), DataType::int32);
}

/// `lists`, with zeros up to the most boxes if the operator asks for that, and then their length.
Values with_count(const Site& s, Values lists) {
  Builder& b = s.builder;
  Value* count = b.dim(lists[0], 0);
  if (s.flag("pad_to_max_output_size")) {
    Value* missing = b.add("Sub", {b.reshape(s.sizes(2), {1}), count});
    for (Value*& list : lists) list = b.add("Pad", {list, b.concat({b.ints({0}), missing})});
  }
  lists.push_back(b.cast(b.reshape(count, {}), DataType::int32));
  return lists;
}

Results lower_suppression_v5(const Site& s) {
  if (s.constant_real(5, "soft_nms_sigma") != 0) {
    fail(ErrorKind::unsupported, "soft NMS is not supported; export with a soft_nms_sigma of 0");
  }
  Value* kept = suppress(s);
  return with_count(s, {kept, s.builder.add("Gather", {s.input(1), kept})});
}

}  // namespace

Family selection_operators() {
  using S = const Site&;
  return {
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3",
       [](S s) -> Results { return suppress(s); }, "iou_threshold"},
      {"NonMaxSuppressionV4", [](S s) -> Results { return with_count(s, {suppress(s)}); },
       "pad_to_max_output_size"},
      {"NonMaxSuppressionV5", lower_suppression_v5, "pad_to_max_output_size"},
      {"TopKV2", lower_top_k, "is_stable sorted"},
      {"Where", lower_where},
  };
}

}  // namespace boxwright::tensorflow
