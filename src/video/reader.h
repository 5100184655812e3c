#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/line_reader.h"
#include "video/ffmpeg.h"
#include "video/frame.h"

namespace boxwright {

/// The frames of a file's first video stream: upright, each once, and all at the size of the first.
/// Errors do not name the file.
class VideoReader {
 public:
  /// ffmpeg decodes on `threads` threads.
  VideoReader(const std::filesystem::path& path, int threads);

  /// Nothing at the end, or an error there if the video was damaged or cut short. Either comes
  /// after every frame that could be decoded, and only once.
  std::optional<VideoFrame> next();

  /// 0 if unknown.
  double seconds() const { return ffmpeg_.input_seconds(); }

 private:
  void read_heading(const std::string& line);
  void finish(bool is_between_frames);

  Descriptor file_;
  Pipe pixels_;
  /// Headings about the stream, and then a line ahead of each frame's pixels.
  Pipe index_;
  LineReader index_lines_;
  Ffmpeg ffmpeg_;
  int width_ = 0;
  int height_ = 0;
  PixelAspect aspect_;
  int64_t count_ = 0;
};

}  // namespace boxwright
