#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace boxwright::cli {

/// Spells out control characters, so that a file name or label cannot steer the terminal.
std::string printable(std::string_view text);

void print_error(std::string_view message);
void print_warning(std::string_view message);

/// Where results go. Each write is flushed, so an interrupted run keeps what it had finished.
class Output {
 public:
  /// An empty path means standard output.
  explicit Output(const std::filesystem::path& path = {});

  void write(std::string_view text);

 private:
  [[noreturn]] void fail_to_write() const;

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace boxwright::cli
