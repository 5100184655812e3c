#include "rewrite/rewrite.h"

#include "rewrite/engine.h"
#include "rewrite/rules/rules.h"

namespace boxwright {

const std::vector<rewrite::Rule>& rewrite::all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const auto family :
         {no_op_rules, transpose_rules, layer_rules, affine_rules, activation_rules}) {
      for (Rule& rule : family()) all.push_back(std::move(rule));
    }
    return all;
  }();
  return rules;
}

SimplifyReport simplify(Graph& graph, const SimplifyOptions& options) {
  return rewrite::apply_rules(graph, rewrite::all_rules(), options);
}

}  // namespace boxwright
