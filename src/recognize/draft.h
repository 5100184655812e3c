#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace boxwright::recognition {

/// How a value came to be in a recipe.
enum class Basis {
  read,      ///< A file states it.
  inferred,  ///< It follows from the graph, or from the user's photos.
  guessed,   ///< Nothing in the model tells.
  missing,   ///< The user must supply it, and the value is only an example.
};

struct Reason {
  Basis basis;
  std::string why;
};

inline Reason read_from(std::string why) { return {Basis::read, std::move(why)}; }
inline Reason inferred(std::string why) { return {Basis::inferred, std::move(why)}; }
inline Reason guessed(std::string why) { return {Basis::guessed, std::move(why)}; }
inline Reason missing(std::string why) { return {Basis::missing, std::move(why)}; }

/// A recipe under construction, which knows the reason for each value.
class Draft {
 public:
  struct Entry {
    /// Dotted, and empty for the top level.
    std::string table;
    std::string key;
    /// As TOML.
    std::string value;
    Reason reason;
  };

  Draft() = default;
  /// The values of a recipe that has been parsed without error, all for one reason.
  Draft(std::string_view recipe_text, const Reason& reason);

  /// Replaces any value that the key has.
  void set(std::string_view table, std::string_view key, std::string value, Reason reason);
  void erase(std::string_view table, std::string_view key);
  /// Null if absent.
  const Entry* find(std::string_view table, std::string_view key) const;
  const std::vector<Entry>& entries() const { return entries_; }

  /// TOML, with a comment on each value.
  std::string text() const;

 private:
  std::vector<Entry> entries_;
};

/// Any bytes as a TOML string that is also safe in a comment and on a terminal.
std::string toml_string(std::string_view text);

/// `items` are TOML already.
std::string toml_list(std::span<const std::string> items);
std::string toml_numbers(std::span<const float> numbers);
/// One number if all are the same.
std::string toml_one_or_each(std::span<const float> numbers);

/// Lines of at most 100 columns where spaces allow, each starting with "# ".
std::string toml_comment(std::string_view text);

}  // namespace boxwright::recognition
