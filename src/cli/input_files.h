#pragma once

#include <set>
#include <string>

#include "core/file.h"

namespace boxwright::cli {

/// The files that a run reads, by whatever name, and that its outputs must not replace.
class InputFiles {
 public:
  /// "-" is standard input.
  void add(const std::string& path);

  /// Returns `load()`, and adds what that reads: a model's weights and recipe, say.
  template <class Load>
  auto add_read_by(const Load& load) {
    const FilesRead files;
    auto loaded = load();
    ids_.insert(files.ids().begin(), files.ids().end());
    return loaded;
  }

  bool include(const std::filesystem::path& path) const;

  /// Throws if text that is written to `output` could replace an input.
  void refuse_to_overwrite(const std::string& output) const;

 private:
  std::set<FileId> ids_;
};

}  // namespace boxwright::cli
