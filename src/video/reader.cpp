#include "video/reader.h"

#include <fcntl.h>

#include <algorithm>
#include <cinttypes>
#include <climits>
#include <cstdio>

#include "core/error.h"
#include "core/limits.h"
#include "image/view.h"
#include "video/recognize.h"

namespace boxwright {
namespace {

constexpr size_t kLongestIndexLine = 1 << 12;

/// Raw pixels come without their size and time, which the "framecrc" format lists beside them.
std::string reading_arguments(int threads) {
  constexpr int kMostDecoderThreads = 16;
  return fmt::format(
      "-protocol_whitelist file -format_whitelist {0} -max_pixels {1} -threads {2} -i {3} "
      "-map 0:V:0 -map_metadata -1 -fps_mode passthrough -enc_time_base 1:{4} -filter_threads {2} "
      "-c:v rawvideo -threads 1 -pix_fmt rgb24 "
      "-f tee [f=framecrc:flush_packets=1]{5}|[f=rawvideo:flush_packets=1]pipe:1",
      kVideoDemuxers, std::min<uint64_t>(limits::kImagePixels.value(), INT_MAX),
      std::min(threads, kMostDecoderThreads), Ffmpeg::kFile, kTicksPerSecond, Ffmpeg::kSidePipe);
}

}  // namespace

VideoReader::VideoReader(const std::filesystem::path& path, int threads)
    : file_(path, O_RDONLY, "open"),
      index_lines_([this](auto buffer) { return index_.reader.read_some(buffer); },
                   kLongestIndexLine),
      ffmpeg_(reading_arguments(threads), {.output = pixels_.writer.number(),
                                           .file = file_.number(),
                                           .side_pipe = index_.writer.number()}) {
  pixels_.widen();
  pixels_.writer = {};
  index_.writer = {};
}

std::optional<VideoFrame> VideoReader::next() {
  std::string line;
  while ((line = index_lines_.next().value_or("")).starts_with('#')) read_heading(line);
  if (line.empty()) {
    finish(true);
    return std::nullopt;
  }
  VideoFrame frame{make_image(width_, height_), aspect_, count_};
  size_t size = 0;
  // The columns: stream, decoding time, presentation time, duration, bytes.
  if (std::sscanf(line.c_str(), "0,%*s %" SCNd64 ", %" SCNd64 ", %zu", &frame.ticks,
                  &frame.duration, &size) != 3 ||
      size != frame.image.pixels.size()) {
    fail("ffmpeg describes frame {} in an unknown way: {}", count_, line);
  }
  if (pixels_.reader.read(std::as_writable_bytes(std::span(frame.image.pixels))) != size) {
    finish(false);
  }
  ++count_;
  return frame;
}

void VideoReader::read_heading(const std::string& line) {
  int first = 0;
  int second = 0;
  if (std::sscanf(line.c_str(), "#dimensions 0: %9dx%9d", &first, &second) == 2) {
    width_ = first;
    height_ = second;
  } else if (std::sscanf(line.c_str(), "#sar 0: %9d/%9d", &first, &second) == 2 && first > 0) {
    aspect_ = {first, second};
  }
}

void VideoReader::finish(bool is_between_frames) {
  std::optional<std::string> complaint = ffmpeg_.wait();
  if (!complaint && is_cut_short(file_)) complaint = "the file is shorter than it says";
  if (!complaint && is_between_frames && count_ > 0) return;
  const std::string cause = complaint.value_or("ffmpeg gives no reason");
  if (cause.find("matches no streams") != std::string::npos) fail("there is no video in this file");
  if (cause.find("not on whitelist") != std::string::npos) {
    fail(ErrorKind::unsupported, "this is a playlist, or another format that is not read as video");
  }
  if (count_ == 0) fail("no frame can be read; the video may be damaged or cut short ({})", cause);
  fail("the video is damaged or cut short; {} frame(s) were read ({})", count_, cause);
}

}  // namespace boxwright
