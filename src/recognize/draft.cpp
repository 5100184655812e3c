#include "recognize/draft.h"

#include <algorithm>
#include <array>

#include "core/characters.h"
#include "core/error.h"
#include "recipe/toml_value.h"

namespace boxwright::recognition {
namespace {

constexpr size_t kLineWidth = 100;
constexpr std::array kBasisNames{"read", "inferred", "guessed", "missing"};

/// Spells out whatever could end a comment or steer a terminal.
std::string escaped(std::string_view text) {
  return respelled(text, [](const Character& character) {
    return character.is_plain() ? std::string(character.bytes)
                                : fmt::format("\\u{:04x}", character.code);
  });
}

std::string toml_key(std::string_view key) {
  const auto is_bare = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
  };
  return !key.empty() && std::ranges::all_of(key, is_bare) ? std::string(key) : toml_string(key);
}

std::string toml_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return toml_string(text->get());
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  std::vector<std::string> items;
  if (const auto* list = node.as_array()) {
    for (const toml::node& item : *list) items.push_back(toml_of(item));
  }
  return toml_list(items);
}

/// In the order of the file.
void copy_table(const toml::table& table, const std::string& name, const Reason& reason,
                Draft& draft) {
  std::vector<std::pair<std::string, const toml::node*>> children;
  for (const auto& [key, node] : table) children.emplace_back(key.str(), &node);
  std::ranges::sort(children, [](const auto& a, const auto& b) {
    return a.second->source().begin < b.second->source().begin;
  });
  for (const auto& [key, node] : children) {
    if (const toml::table* inner = node->as_table()) {
      copy_table(*inner, name.empty() ? key : fmt::format("{}.{}", name, key), reason, draft);
    } else if (!name.empty() || key != "version") {
      draft.set(name, key, toml_of(*node), reason);
    }
  }
}

/// Tables come in the order in which an image meets them.
size_t rank_of_table(std::string_view table) {
  constexpr std::array<std::string_view, 7> kOrder{"",     "input",        "feeds",     "cascade",
                                                   "head", "head.anchors", "head.boxes"};
  if (const auto* place = std::ranges::find(kOrder, table); place != kOrder.end()) {
    return place - kOrder.begin();
  }
  return kOrder.size() + (table.find('.') == std::string_view::npos ? 1 : 0);
}

std::string line_of(const Draft::Entry& entry) {
  const auto& [basis, why] = entry.reason;
  const std::string setting = fmt::format("{}{} = {}", basis == Basis::missing ? "# " : "",
                                          toml_key(entry.key), entry.value);
  return fmt::format("{:<32}  # {}: {}\n", setting, kBasisNames.at(static_cast<size_t>(basis)),
                     escaped(why));
}

}  // namespace

Draft::Draft(std::string_view recipe_text, const Reason& reason) {
  copy_table(parse_toml(recipe_text), "", reason, *this);
}

void Draft::set(std::string_view table, std::string_view key, std::string value, Reason reason) {
  Entry entry{std::string(table), std::string(key), std::move(value), std::move(reason)};
  if (const Entry* old = find(table, key)) {
    entries_[old - entries_.data()] = std::move(entry);
  } else {
    entries_.push_back(std::move(entry));
  }
}

void Draft::erase(std::string_view table, std::string_view key) {
  if (const Entry* old = find(table, key)) {
    entries_.erase(entries_.begin() + (old - entries_.data()));
  }
}

const Draft::Entry* Draft::find(std::string_view table, std::string_view key) const {
  for (const Entry& entry : entries_) {
    if (entry.table == table && entry.key == key) return &entry;
  }
  return nullptr;
}

std::string Draft::text() const {
  std::vector<std::string_view> tables;
  for (const Entry& entry : entries_) {
    if (std::ranges::count(tables, entry.table) > 0) continue;
    const auto place =
        std::ranges::upper_bound(tables, rank_of_table(entry.table), {}, rank_of_table);
    tables.insert(place, entry.table);
  }
  std::string text = "version = 1\n";
  for (const std::string_view table : tables) {
    if (!table.empty()) text += fmt::format("\n[{}]\n", table);
    for (const Entry& entry : entries_) {
      if (entry.table == table) text += line_of(entry);
    }
  }
  return text;
}

std::string toml_string(std::string_view text) { return quoted_string(text); }

std::string toml_list(std::span<const std::string> items) {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : ", ").append(item);
  return '[' + text + ']';
}

std::string toml_numbers(std::span<const float> numbers) {
  std::vector<std::string> items;
  for (const float number : numbers) items.push_back(fmt::format("{}", number));
  return toml_list(items);
}

std::string toml_one_or_each(std::span<const float> numbers) {
  return std::ranges::count(numbers, numbers.front()) == std::ssize(numbers)
             ? fmt::format("{}", numbers.front())
             : toml_numbers(numbers);
}

std::string toml_comment(std::string_view text) {
  const std::string safe = escaped(text);
  std::string lines;
  std::string_view rest = safe;
  for (std::string_view lead = "# "; !rest.empty(); lead = "#   ") {
    const size_t room = kLineWidth - lead.size();
    size_t end = rest.size() <= room ? rest.size() : rest.rfind(' ', room);
    if (end == std::string_view::npos) end = std::min(rest.find(' '), rest.size());
    lines += fmt::format("{}{}\n", lead, rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return lines;
}

}  // namespace boxwright::recognition
