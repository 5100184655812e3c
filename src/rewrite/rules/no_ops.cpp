// Nodes that return their input.
#include "core/tensor.h"
#include "rewrite/rules/rules.h"

namespace boxwright::rewrite {
namespace {

Condition is_omitted_or_false(const Var& flag) {
  return [=](const Match& m) {
    if (!m.has(flag)) return true;
    return m[flag]->constant() != nullptr && to_vector<int64_t>(*m[flag]->constant()) == Ints{0};
  };
}

Rule drop_identity() {
  const Var x;
  const Op identity{"Identity"};
  return Rule{"drop-identity"}.match(identity(x)).rewrite(x).example({x.like({2, 3})});
}

Rule drop_dropout() {
  const Var x, ratio, training;
  const Op dropout{"Dropout"};
  return Rule{"drop-dropout"}
      .match(dropout(x, optional(ratio), optional(training)))
      .when(is_omitted_or_false(training), "it may run in training mode",
            {training.like({}, DataType::boolean)})
      .rewrite(x)
      .example({x.like({2, 3})})
      .example({ratio.equal_to(make_scalar(0.5F)), training.equal_to(make_scalar(false))});
}

}  // namespace

std::vector<Rule> no_op_rules() { return {drop_identity(), drop_dropout()}; }

}  // namespace boxwright::rewrite
