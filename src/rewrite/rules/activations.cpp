// Activations that exporters spell out in several nodes.
#include "rewrite/rules/rules.h"

namespace boxwright::rewrite {
namespace {

Rule fuse_swish() {
  const Var x;
  const Op sigmoid{"Sigmoid"};
  const Op swish{"Swish", 24};
  return Rule{"fuse-swish"}.match(x * sigmoid(x)).rewrite(swish(x)).example({x.like({2, 3, 4})});
}

}  // namespace

std::vector<Rule> activation_rules() { return {fuse_swish()}; }

}  // namespace boxwright::rewrite
