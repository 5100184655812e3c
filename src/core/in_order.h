#pragma once

#include <cstddef>
#include <functional>

namespace boxwright {

/// What is left to do for an item on the calling thread.
using Finish = std::function<void()>;

/// Calls `work(i)` for each i below `count` on up to `threads` threads, and what it returns on the
/// calling thread, in the order of i. At most two items per thread are begun but not finished.
///
/// Threads that share the items leave every ThreadPool asleep. An exception from `work` is thrown
/// in its item's place, and any exception ends the run.
void run_in_order(size_t count, int threads, const std::function<Finish(size_t)>& work);

}  // namespace boxwright
