#include "cli/terminal.h"

#include <cerrno>
#include <system_error>

#include "core/error.h"

namespace boxwright::cli {
namespace {

void print_message(std::string_view severity, std::string_view message) {
  std::string text = fmt::format("boxwright: {}: ", severity);
  for (size_t end = 0; (end = message.find('\n')) != std::string_view::npos;) {
    text += printable(message.substr(0, end)) + "\n  ";
    message.remove_prefix(end + 1);
  }
  text += printable(message) + "\n";
  std::fputs(text.c_str(), stderr);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

void print_error(std::string_view message) { print_message("error", message); }

void print_warning(std::string_view message) { print_message("warning", message); }

Output::Output(const std::filesystem::path& path)
    : name_(path.empty() ? "standard output" : path.string()),
      file_(path.empty() ? stdout : std::fopen(path.c_str(), "we"),
            [](std::FILE* file) { return file == stdout ? 0 : std::fclose(file); }) {
  if (file_ == nullptr) fail_to_write();
}

void Output::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
      std::fflush(file_.get()) != 0) {
    fail_to_write();
  }
}

void Output::fail_to_write() const {
  fail(ErrorKind::io, "{}: cannot write: {}", name_, std::generic_category().message(errno));
}

}  // namespace boxwright::cli
