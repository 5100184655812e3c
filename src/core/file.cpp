#include "core/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <string>
#include <system_error>

#include "core/error.h"

namespace boxwright {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot {}: {}", action,
       std::generic_category().message(code));
}

class OpenFile {
 public:
  OpenFile(const fs::path& path, int flags, std::string_view action)
      : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail_with_errno(action);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { ::close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void write(std::span<const std::byte> content) const {
    while (!content.empty()) {
      const ssize_t written = ::write(descriptor_, content.data(), content.size());
      if (written < 0 && errno != EINTR) fail_with_errno("write");
      content = content.subspan(std::max<ssize_t>(written, 0));
    }
  }

 private:
  int descriptor_;
};

}  // namespace

std::vector<std::byte> read_file(const fs::path& path, const Limit& size_limit) {
  return with_context(path.native(), [&] {
    const OpenFile file(path, O_RDONLY, "open");
    struct stat status{};
    if (::fstat(file.descriptor(), &status) != 0) fail_with_errno("read");
    if (S_ISDIR(status.st_mode)) fail(ErrorKind::io, "is a folder, not a file");
    size_limit.check(status.st_size, "the file");

    // The spare byte lets the read that finds the end do so without growing the buffer.
    std::vector<std::byte> content(status.st_size + 1);
    size_t size = 0;
    while (true) {
      const ssize_t count = ::read(file.descriptor(), &content[size], content.size() - size);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail_with_errno("read");
      size += std::max<ssize_t>(count, 0);
      if (size == content.size()) {
        size_limit.check(size, "the file");
        content.resize(std::max<size_t>(2 * size, 1 << 16));
      }
    }
    content.resize(size);
    return content;
  });
}

void write_file(const fs::path& path, std::span<const std::byte> content) {
  write_file_in_pieces(path, {&content, 1});
}

void write_file_in_pieces(const fs::path& path,
                          std::span<const std::span<const std::byte>> pieces) {
  with_context(path.native(), [&] {
    std::error_code ignored;
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
      const OpenFile device(path, O_WRONLY, "write");
      for (const auto piece : pieces) device.write(piece);
      return;
    }
    // Renaming onto a symbolic link would replace the link rather than its file.
    const fs::path resolved = fs::canonical(path, ignored);
    const fs::path& target = resolved.empty() ? path : resolved;
    const fs::path temporary =
        target.parent_path() / fmt::format(".boxwright-{:08x}.partial", std::random_device{}());
    const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL, "write");
    try {
      for (const auto piece : pieces) file.write(piece);
      if (::fsync(file.descriptor()) != 0 || ::rename(temporary.c_str(), target.c_str()) != 0) {
        fail_with_errno("write");
      }
    } catch (const Error&) {
      fs::remove(temporary, ignored);
      throw;
    }
  });
}

std::optional<std::string_view> describe_failed_download(std::span<const std::byte> content) {
  if (content.empty()) return "the file is empty";
  std::string start(as_text(content).substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (char& letter : start) letter = std::tolower(static_cast<unsigned char>(letter));
  if (start.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the file it stands for; run `git lfs pull`";
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    return "this is an HTML page; download the raw file instead of the page that shows it";
  }
  return std::nullopt;
}

}  // namespace boxwright
