#include "cli/output_folder.h"

#include <climits>

#include "cli/marks.h"
#include "cli/source_key.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "core/staged_file.h"

namespace boxwright::cli {
namespace {

namespace fs = std::filesystem;

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    fail(ErrorKind::io, "{}: cannot create this folder: {}", printable(path.native()),
         error.message());
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, const InputFiles& inputs)
    : path_(std::move(path)), inputs_(inputs) {
  create_folder(path_);
  resolved_ = fs::canonical(path_) / "";
}

std::optional<fs::path> OutputFolder::try_name(const OutputName& name,
                                               const IsOutdated& is_outdated) const {
  const fs::path folder = path_ / name.like.parent_path();
  create_folder(folder);
  const std::string ending = name.suffix + name.extension;
  const std::string stem = name.like.stem();
  fs::path path = folder / (std::string(shortened(stem, NAME_MAX - ending.size())) + ending);
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (!fs::exists(status)) return path;
  if (fs::is_regular_file(status) && !inputs_.include(path) && is_outdated(path)) return path;
  return std::nullopt;
}

fs::path OutputFolder::find_name(const OutputName& name, const Source& source,
                                 const IsOutdated& is_outdated) const {
  // Counting on would take quadratic time where thousands of folders each have a "0001.jpg".
  constexpr uint32_t kMostCounted = 9;
  OutputName attempt = name;
  for (uint64_t copy = 2;; ++copy) {
    if (const auto path = try_name(attempt, is_outdated)) return *path;
    if (copy == kMostCounted + 1) copy += static_cast<uint32_t>(key_of_source(source.path)[0]);
    attempt.suffix = fmt::format("{}-{}", name.suffix, copy);
  }
}

fs::path OutputFolder::name_picture(const OutputName& name, const Source& source) const {
  return find_name(name, source, [&](const fs::path& path) {
    return mark_of_file(path) == mark_for(source.path);
  });
}

bool OutputFolder::holds_picture(const fs::path& path) const {
  std::error_code ignored;
  return fs::canonical(path, ignored).native().starts_with(resolved_) &&
         !mark_of_file(path).empty();
}

void save_output(const fs::path& path, std::span<const std::byte> content) {
  with_context(printable(path.native()), [&] {
    StagedFile file(path);
    file.descriptor().write(content);
    file.commit();
  });
}

void LabelFolder::save(const Record& record, std::string_view labels) {
  const auto outdated = [this](const fs::path& path) { return is_outdated(path); };
  OutputName name{record.source.name, record.frame_suffix(), ".txt"};
  std::optional<fs::path> path = folder_.try_name(name, outdated);
  if (!path) {
    // With its source's extension, it cannot pass for the labels of some "a-2.jpg".
    name.like += ".txt";
    path = folder_.find_name(name, record.source, outdated);
    if (!record.frame || record.frame->number == 0) {
      print_warning(fmt::format("{}: the name for its labels is taken, so they are in {}",
                                printable(record.source.path), printable(path->native())));
    }
  }
  save_output(*path, std::as_bytes(std::span(labels)));
  // An empty file has no room for a mark, so its time says that it is this run's.
  std::error_code ignored;
  fs::last_write_time(*path, stamp_.value_or(fs::file_time_type::clock::now()), ignored);
  if (!stamp_) stamp_ = fs::last_write_time(*path, ignored);
}

bool LabelFolder::is_outdated(const fs::path& path) const {
  constexpr size_t kTellingBytes = 4096;
  std::error_code ignored;
  if (stamp_ && fs::last_write_time(path, ignored) >= *stamp_) return false;
  return peek_at_file(path, kTellingBytes).find_first_not_of("0123456789.e+- \t\r\n") ==
         std::string::npos;
}

}  // namespace boxwright::cli
