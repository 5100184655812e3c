#include <algorithm>

#include "ops/parameters.h"
#include "rewrite/rules/rules.h"

namespace boxwright::rewrite {
namespace {

constexpr const char* kUnknownRank = "the rank of the input is unknown";

Rule merge_transposes() {
  const Var x;
  const Op first{"Transpose"}, second{"Transpose"};
  return Rule{"merge-transposes"}
      .match(second(first(x)))
      .even_if_shared()
      .when(has_known_rank(x), kUnknownRank, {x.of_unknown_rank()})
      .rewrite([=](Rewriter& r) {
        const Ints inner = ops::permutation_of(r[first]);
        Ints merged = ops::permutation_of(r[second]);
        for (int64_t& axis : merged) axis = inner[axis];
        return r.add({"Transpose", 0, {{"perm", merged}}}, {r[x]});
      })
      .example({x.like({2, 3, 4, 5}), first.with({{"perm", Ints{0, 2, 3, 1}}}),
                second.with({{"perm", Ints{1, 0, 3, 2}}})})
      .example({second.with({})});
}

Rule drop_transpose() {
  const Var x;
  const Op transpose{"Transpose"};
  const auto keeps_order = [=](const Match& m) {
    return std::ranges::is_sorted(ops::permutation_of(m[transpose]));
  };
  return Rule{"drop-transpose"}
      .match(transpose(x))
      .when(has_known_rank(x), kUnknownRank, {x.of_unknown_rank()})
      .when(keeps_order, "it moves an axis", {transpose.with({{"perm", Ints{0, 2, 1}}})})
      .rewrite(x)
      .example({x.like({3, 3, 3}), transpose.with({{"perm", Ints{0, 1, 2}}})});
}

}  // namespace

std::vector<Rule> transpose_rules() { return {merge_transposes(), drop_transpose()}; }

}  // namespace boxwright::rewrite
