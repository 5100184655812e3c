#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>

#include "cli/source_key.h"
#include "core/descriptor.h"

namespace boxwright::cli {

/// A jsonl file that grows by whole lines, so that a later run can go on where this one stopped.
class Journal {
 public:
  /// Keeps the file's lines if `resume`, and throws if they are not results of ours.
  Journal(const std::filesystem::path& path, bool resume);

  struct Earlier {
    /// An image counts as one.
    int64_t frames = 0;
    /// Whether the earlier run stopped on this source.
    bool was_last = false;
  };

  /// What the file held for a source. One that is listed twice asks twice. Another thread may
  /// append() meanwhile.
  Earlier claim(const std::string& source);

  void append(std::string_view line);

 private:
  /// Consecutive frames of a source.
  struct Stretch {
    SourceKey source;
    int64_t first;
    int64_t end;

    auto operator<=>(const Stretch&) const = default;
  };

  void read_earlier_lines();
  void join_stretches();

  std::string name_;
  Descriptor file_;
  int64_t size_ = 0;
  std::deque<Stretch> stretches_;
  SourceKey last_source_{};
};

}  // namespace boxwright::cli
