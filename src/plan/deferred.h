#pragma once

#include <vector>

#include "plan/demand.h"
#include "plan/step.h"

namespace boxwright::plan {

/// Moves the map steps that `demand.always` can do without to the end, and counts them in
/// `program.deferred_steps`, unless they are too little of the work to matter.
void defer_steps(Program& program, const Demand& demand);

/// For each deferred step, disjoint rectangles that hold all the cells behind `wanted`. Where there
/// would be many, or large ones, there is a single one of the whole map.
std::vector<std::vector<cpu::Rect>> cells_behind(const Program& program,
                                                 std::span<const Tensor> outputs,
                                                 std::span<const ElementRun> wanted);

}  // namespace boxwright::plan
