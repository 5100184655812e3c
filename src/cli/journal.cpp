#include "cli/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <tuple>

#include "cli/escape.h"
#include "cli/report.h"
#include "core/error.h"
#include "core/interrupt.h"
#include "core/line_reader.h"

namespace boxwright::cli {
namespace {

constexpr size_t kLongestJournalLine = 1 << 28;
/// As a stretch's `first`, which sorts it before the rest of its source.
constexpr int64_t kClaimed = -1;

[[noreturn]] void refuse_to_resume(std::string_view why) {
  fail("cannot resume: {}; name another file with -o", why);
}

bool could_start_a_line(std::string_view text) {
  return text.starts_with(kJsonlStart) || kJsonlStart.starts_with(text);
}

struct JournalEntry {
  std::string source;
  int64_t frame = 0;
};

/// The library's own conversions wrap or overflow.
bool is_whole_below(const nlohmann::json& value, uint64_t end) {
  return value.is_number_unsigned() && value.get<uint64_t>() < end;
}

std::optional<JournalEntry> parse_entry(const std::string& line) {
  try {
    const auto json = nlohmann::json::parse(line);
    if (!json.at("width").is_number() || !json.at("height").is_number() ||
        !json.at("detections").is_array()) {
      return std::nullopt;
    }
    if (json.contains("frame") && !is_whole_below(json.at("frame"), INT64_MAX)) return std::nullopt;
    JournalEntry entry{json.at("source").get<std::string>(), json.value("frame", int64_t{0})};
    if (json.contains("source_bytes")) {
      if (!json.at("source_bytes").is_array()) return std::nullopt;
      entry.source.clear();
      for (const auto& byte : json.at("source_bytes")) {
        if (!is_whole_below(byte, 256)) return std::nullopt;
        entry.source += static_cast<char>(byte.get<uint8_t>());
      }
    }
    if (entry.source.empty()) return std::nullopt;
    return entry;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Journal::Journal(const std::filesystem::path& path, bool resume) : name_(printable(path.native())) {
  with_context(name_, [&] {
    file_ = Descriptor(path, O_RDWR | O_CREAT | O_APPEND, "write");
    // A file system without locks is no reason to stop.
    if (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail(ErrorKind::io, "another run is writing to this file");
    }
    if (resume) {
      if (!could_start_a_line(peek_at_file(path, kJsonlStart.size()))) {
        refuse_to_resume("these are not the jsonl results of `boxwright detect`");
      }
      read_earlier_lines();
      join_stretches();
    }
    if (::ftruncate(file_.number(), size_) != 0) fail_with_errno("write");
  });
}

void Journal::read_earlier_lines() {
  LineReader lines([this](auto buffer) { return file_.read_some(buffer); }, kLongestJournalLine);
  for (int64_t number = 1; const auto line = lines.next(); ++number) {
    const bool is_whole = line->ends_with('\n');
    const auto entry = parse_entry(*line);
    // What a killed run was writing is done again.
    const bool is_torn = !is_whole && line->size() < kLongestJournalLine &&
                         (entry || !nlohmann::json::accept(*line));
    if (!could_start_a_line(*line) || !(is_torn || (is_whole && entry))) {
      refuse_to_resume(fmt::format("line {} is not a result of `boxwright detect`", number));
    }
    if (is_torn) return;
    size_ += std::ssize(*line);
    last_source_ = key_of_source(entry->source);
    if (stretches_.empty() || stretches_.back().source != last_source_ ||
        stretches_.back().end != entry->frame) {
      stretches_.push_back({last_source_, entry->frame, entry->frame});
    }
    ++stretches_.back().end;
  }
}

/// Leaves stretches that start at frame 0, the longest of a source first.
void Journal::join_stretches() {
  std::ranges::sort(stretches_);
  for (auto later = stretches_.begin(); later != stretches_.end(); ++later) {
    if (later->first == 0) continue;
    // Another source came between these frames and those before them.
    const auto start = std::lower_bound(
        stretches_.begin(), later, later->source,
        [](const Stretch& stretch, const SourceKey& source) { return stretch.source < source; });
    const auto before = std::find(start, later, Stretch{later->source, 0, later->first});
    if (before == later) refuse_to_resume("some frames of a video are missing from its lines");
    before->end = later->end;
  }
  std::erase_if(stretches_, [](const Stretch& stretch) { return stretch.first != 0; });
  std::ranges::sort(stretches_, [](const Stretch& a, const Stretch& b) {
    return std::tie(a.source, b.end) < std::tie(b.source, a.end);
  });
}

Journal::Earlier Journal::claim(const std::string& source) {
  if (stretches_.empty()) return {};
  const SourceKey key = key_of_source(source);
  const auto found = std::ranges::lower_bound(stretches_, Stretch{key, 0, 0});
  if (found == stretches_.end() || found->source != key) return {};
  found->first = kClaimed;
  return {found->end, key == last_source_};
}

void Journal::append(std::string_view line) {
  const Uninterrupted whole;
  try {
    with_context(name_, [&] { file_.write(std::as_bytes(std::span(line))); });
  } catch (const Error&) {
    std::ignore = ::ftruncate(file_.number(), size_);
    throw;
  }
  size_ += std::ssize(line);
}

}  // namespace boxwright::cli
