#include "core/staged_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <random>

namespace boxwright {

StagedFile::StagedFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    file_ = Descriptor(path, O_WRONLY, "write");
    return;
  }
  // Renaming onto a symbolic link would replace the link rather than its file.
  target_ = std::filesystem::canonical(path, error);
  if (error) target_ = path;
  temporary_ =
      target_.parent_path() / fmt::format(".boxwright-{:08x}.partial", std::random_device{}());
  const Uninterrupted whole;
  file_ = Descriptor(temporary_, O_RDWR | O_CREAT | O_EXCL, "write");
  staged_.emplace([this] { ::unlink(temporary_.c_str()); });
}

StagedFile::~StagedFile() {
  if (staged_) ::unlink(temporary_.c_str());
}

void StagedFile::sync() const {
  if (staged_ && ::fsync(file_.number()) != 0) fail_with_errno("write");
}

void StagedFile::commit_as(const std::filesystem::path& path) {
  if (!staged_) return;
  const Uninterrupted whole;
  // A network file system may admit that it is full only when a descriptor is closed.
  if (::close(::fcntl(file_.number(), F_DUPFD_CLOEXEC, 0)) != 0 ||
      std::rename(temporary_.c_str(), path.c_str()) != 0) {
    fail_with_errno("write");
  }
  staged_.reset();
}

}  // namespace boxwright
