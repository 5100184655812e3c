#include "core/in_order.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/thread_pool.h"

namespace boxwright {
namespace {

/// Threads that work ahead of a reader who takes their results in order.
class WorkAhead {
 public:
  WorkAhead(size_t count, size_t threads, const std::function<Finish(size_t)>& work)
      : work_(work), end_(count), slots_(2 * threads) {
    threads_.reserve(threads);
    try {
      while (threads > 1 && threads_.size() < threads) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads to give. Those that we have take all the items.
    }
  }
  WorkAhead(const WorkAhead&) = delete;
  WorkAhead& operator=(const WorkAhead&) = delete;

  ~WorkAhead() {
    {
      const std::lock_guard lock(mutex_);
      end_ = 0;
    }
    has_room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void finish_next() {
    if (threads_.empty()) return work_(finished_++)();
    std::unique_lock lock(mutex_);
    Finish& slot = slots_[finished_ % slots_.size()];
    has_result_.wait(lock, [&] { return slot != nullptr; });
    lock.unlock();
    std::exchange(slot, nullptr)();
    lock.lock();
    ++finished_;
    has_room_.notify_one();
  }

 private:
  void serve() {
    const ThreadPool::Solo solo;
    std::unique_lock lock(mutex_);
    while (true) {
      has_room_.wait(lock, [&] { return begun_ >= end_ || begun_ < finished_ + slots_.size(); });
      if (begun_ >= end_) return;
      const size_t item = begun_++;
      lock.unlock();
      Finish finish = attempt(item);
      lock.lock();
      slots_[item % slots_.size()] = std::move(finish);
      has_result_.notify_one();
    }
  }

  Finish attempt(size_t item) const {
    try {
      return work_(item);
    } catch (...) {
      return [error = std::current_exception()] { std::rethrow_exception(error); };
    }
  }

  const std::function<Finish(size_t)>& work_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  size_t end_;
  size_t begun_ = 0;
  size_t finished_ = 0;
  /// Item i waits in slot i modulo their number.
  std::vector<Finish> slots_;
  std::vector<std::thread> threads_;
};

}  // namespace

void run_in_order(size_t count, int threads, const std::function<Finish(size_t)>& work) {
  WorkAhead ahead(count, std::min<size_t>(count, threads), work);
  for (size_t i = 0; i < count; ++i) ahead.finish_next();
}

}  // namespace boxwright
