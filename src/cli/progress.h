#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace boxwright::cli {

/// A bar on standard error, if that is a terminal. It is gone with this object.
class Progress {
 public:
  /// Without a total, there are only counts.
  explicit Progress(std::optional<int64_t> total_files);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// An image or a frame, which brings its file to `fraction` of its length.
  void count_picture(double fraction);
  /// Only time spent on files that were not skipped foretells the rest.
  void count_file(bool was_skipped = false);

 private:
  using Clock = std::chrono::steady_clock;

  void update();

  bool is_shown_;
  std::optional<int64_t> total_files_;
  int64_t files_ = 0;
  int64_t skipped_files_ = 0;
  int64_t pictures_ = 0;
  double fraction_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_update_ = start_;
};

}  // namespace boxwright::cli
