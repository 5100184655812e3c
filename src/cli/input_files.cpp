#include "cli/input_files.h"

#include "cli/escape.h"
#include "core/error.h"
#include "video/recognize.h"

namespace boxwright::cli {

void InputFiles::add(const std::string& path) {
  if (const auto id = id_of_file(path == "-" ? "/dev/stdin" : path)) ids_.insert(*id);
}

bool InputFiles::include(const std::filesystem::path& path) const {
  const std::optional<FileId> id = id_of_file(path);
  return id && ids_.contains(*id);
}

void InputFiles::refuse_to_overwrite(const std::string& output) const {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(output, ignored) && include(output)) {
    fail("{}: is an input, so it will not be written over", printable(output));
  }
  // What a folder or a list will bring is not known yet, but none of it is text.
  constexpr size_t kTellingBytes = 4096;
  const std::string start = peek_at_file(output, kTellingBytes);
  const bool is_utf16 = start.starts_with("\xFF\xFE");
  if ((start.find('\0') != std::string::npos && !is_utf16) || is_video(output)) {
    fail("{}: is not text, so it may be an input, and will not be written over", printable(output));
  }
}

}  // namespace boxwright::cli
