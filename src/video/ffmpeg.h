#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/descriptor.h"
#include "core/process.h"

namespace boxwright {

/// One run of the ffmpeg program, and what its log says.
///
/// It gets files as open descriptors. So no name is ever taken for an option, a protocol or a
/// pattern, and none sways its idea of a file's format.
class Ffmpeg {
 public:
  struct Descriptors {
    int input = Process::kNothing;
    int output = Process::kNothing;
    /// Its arguments call these kFile and kSidePipe.
    int file = Process::kNothing;
    int side_pipe = Process::kNothing;
  };
  static constexpr const char* kFile = "file:/dev/fd/3";
  static constexpr const char* kSidePipe = "pipe:4";

  /// `arguments` are separated by spaces.
  Ffmpeg(std::string_view arguments, const Descriptors& descriptors);
  Ffmpeg(const Ffmpeg&) = delete;
  Ffmpeg& operator=(const Ffmpeg&) = delete;
  ~Ffmpeg() { process_.stop(); }

  /// Waits for it to end, and gives its first complaint, if any. Its exit status alone would not
  /// do: that is 0 for most damaged input, and in some releases for a full disk.
  std::optional<std::string> wait();

  /// How long its input says that it is. 0 while that is unknown.
  double input_seconds() const { return input_seconds_; }

 private:
  void read_log();
  void take_note(std::string_view line);

  Pipe log_;
  Process process_;
  std::optional<std::string> complaint_;
  std::atomic<double> input_seconds_ = 0;
  std::jthread log_reader_;
};

}  // namespace boxwright
