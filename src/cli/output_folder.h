#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/input_files.h"
#include "cli/record.h"

namespace boxwright::cli {

/// Where an output would like to be, below its folder: `like`'s folder and stem, then `suffix`,
/// then `extension`.
struct OutputName {
  std::filesystem::path like;
  std::string suffix;
  std::string extension;
};

/// Names files in a folder so that none replaces an input, a link, or a file of the user's.
class OutputFolder {
 public:
  /// Whether a regular file that is in the way is an earlier output that may go.
  using IsOutdated = std::function<bool(const std::filesystem::path&)>;

  /// Creates it. `inputs` must outlive this object.
  OutputFolder(std::filesystem::path path, const InputFiles& inputs);

  /// The name as wished, if it is available.
  std::optional<std::filesystem::path> try_name(const OutputName& name,
                                                const IsOutdated& is_outdated) const;

  /// That name, or else one with "-2", "-3" and so on.
  std::filesystem::path find_name(const OutputName& name, const Source& source,
                                  const IsOutdated& is_outdated) const;

  /// find_name() for a picture or video, which replaces only one with the same mark.
  std::filesystem::path name_picture(const OutputName& name, const Source& source) const;

  /// Whether this is a picture or video that some run wrote here.
  bool holds_picture(const std::filesystem::path& path) const;

 private:
  std::filesystem::path path_;
  std::string resolved_;
  const InputFiles& inputs_;
};

/// write_file(), but it does not wait for the disk, which for many small files would take longer
/// than making them.
void save_output(const std::filesystem::path& path, std::span<const std::byte> content);

/// A text file per image, named after it.
class LabelFolder {
 public:
  LabelFolder(const std::filesystem::path& path, const InputFiles& inputs)
      : folder_(path, inputs) {}

  void save(const Record& record, std::string_view labels);

 private:
  bool is_outdated(const std::filesystem::path& path) const;

  OutputFolder folder_;
  /// The time that this run's files bear, as the file system has rounded it.
  std::optional<std::filesystem::file_time_type> stamp_;
};

}  // namespace boxwright::cli
