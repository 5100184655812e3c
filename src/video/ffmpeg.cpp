#include "video/ffmpeg.h"

#include <cstdio>
#include <sstream>

#include "core/error.h"
#include "core/line_reader.h"

namespace boxwright {
namespace {

constexpr const char* kInstallAdvice =
    "video needs the ffmpeg program, release 5.1 or later, on the PATH";

std::vector<std::string> ffmpeg_command(std::string_view arguments) {
  std::istringstream words(fmt::format(
      "ffmpeg -nostdin -hide_banner -nostats -loglevel repeat+level+info {}", arguments));
  std::vector<std::string> command;
  for (std::string word; words >> word;) command.push_back(word);
  return command;
}

/// Takes the tags off "[h264 @ 0x55d0] [error] text", and returns the level among them.
std::string_view take_level(std::string_view& line) {
  for (size_t end = 0; line.starts_with('[') && (end = line.find("] ")) != std::string::npos;) {
    const std::string_view tag = line.substr(1, end - 1);
    line.remove_prefix(end + 2);
    if (tag.find(" @ ") == std::string::npos) return tag;
  }
  return {};
}

}  // namespace

Ffmpeg::Ffmpeg(std::string_view arguments, const Descriptors& descriptors)
    : process_(ffmpeg_command(arguments),
               {descriptors.input, descriptors.output, log_.writer.number(), descriptors.file,
                descriptors.side_pipe},
               kInstallAdvice) {
  log_.writer = {};
  log_reader_ = std::jthread([this] { read_log(); });
}

std::optional<std::string> Ffmpeg::wait() {
  const std::optional<std::string> failure = process_.wait();
  log_reader_.join();
  if (!complaint_) return failure ? std::optional("ffmpeg " + *failure) : std::nullopt;
  if (complaint_->starts_with("Unrecognized option")) {
    fail(ErrorKind::unsupported, "{}; this one says: {}", kInstallAdvice, *complaint_);
  }
  return "ffmpeg says: " + *complaint_;
}

void Ffmpeg::read_log() {
  constexpr size_t kLongestLine = 1024;
  LineReader lines([this](auto buffer) { return log_.reader.read_some(buffer); }, kLongestLine);
  try {
    while (const auto line = lines.next()) take_note(*line);
  } catch (const Error& error) {
    complaint_ = error.what();
  }
}

void Ffmpeg::take_note(std::string_view line) {
  const std::string_view level = take_level(line);
  const auto mentions = [&](std::string_view text) { return line.find(text) != std::string::npos; };
  // Intact files with cover art or chapters get the one about the timescale.
  const bool is_complaint = (level == "error" && !mentions("timescale not set")) ||
                            level == "fatal" || level == "panic" ||
                            (level == "warning" && mentions("corrupt"));
  if (is_complaint && !complaint_) {
    if (line.starts_with(kFile)) line.remove_prefix(line.find(' ') + 1);
    complaint_ = line.substr(0, line.find_last_not_of(" \r\n") + 1);
  }
  if (level == "info" && line.starts_with("  Duration: ")) {
    int hours = 0;
    int minutes = 0;
    int seconds = 0;
    int hundredths = 0;
    if (std::sscanf(std::string(line).c_str(), " Duration: %6d:%2d:%2d.%2d", &hours, &minutes,
                    &seconds, &hundredths) == 4) {
      input_seconds_ = hours * 3600.0 + minutes * 60 + seconds + hundredths / 100.0;
    }
  }
}

}  // namespace boxwright
