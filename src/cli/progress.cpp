#include "cli/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/terminal.h"

namespace boxwright::cli {

Progress::Progress(std::optional<int64_t> total_files)
    : is_shown_(can_show_status()), total_files_(total_files) {}

Progress::~Progress() { show_status(""); }

void Progress::count_picture(double fraction) {
  ++pictures_;
  fraction_ = std::clamp(fraction, 0.0, 1.0);
  update();
}

void Progress::count_file(bool was_skipped) {
  ++files_;
  skipped_files_ += was_skipped ? 1 : 0;
  fraction_ = 0;
  update();
}

void Progress::update() {
  constexpr size_t kBarWidth = 24;
  const Clock::time_point now = Clock::now();
  if (!is_shown_ || now < next_update_) return;
  next_update_ = now + std::chrono::milliseconds(100);
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const std::string rate = fmt::format("{:.1f} images/s", pictures_ / std::max(seconds, 1e-6));
  if (!total_files_) return show_status(fmt::format("{} files  {}", files_, rate));

  const double done = files_ + fraction_;
  const double total = std::max<double>({1, done, static_cast<double>(*total_files_)});
  std::string line = fmt::format("[{:<{}}] {:3.0f}%  {}/{} files  {}",
                                 std::string(static_cast<size_t>(kBarWidth * done / total), '#'),
                                 kBarWidth, 100 * done / total, files_, *total_files_, rate);
  if (const double worked = done - skipped_files_; worked > 0 && seconds > 1) {
    const auto left = static_cast<int64_t>(std::min(seconds * (total - done) / worked, 1e9));
    line += fmt::format("  {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
  }
  show_status(line);
}

}  // namespace boxwright::cli
