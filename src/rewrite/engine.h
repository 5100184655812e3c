#pragma once

#include <span>

#include "rewrite/rewrite.h"
#include "rewrite/rule.h"

namespace boxwright::rewrite {

/// simplify(), with a choice of rules. Where several fit a node, the first fires. Each must make
/// the graph simpler by some measure that no other undoes.
SimplifyReport apply_rules(Graph& graph, std::span<const Rule> rules,
                           const SimplifyOptions& options);

}  // namespace boxwright::rewrite
