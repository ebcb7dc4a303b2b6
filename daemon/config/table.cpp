#include "daemon/config/table.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "daemon/config/config.hpp"
#include "proto/json_writer.hpp"

namespace poold {
namespace {

std::string to_json_text(const toml::node& node) {  // NOLINT(misc-no-recursion): the parser bounds the depth
  if (const toml::table* table = node.as_table()) {
    JsonObject object;
    for (const auto& [key, value] : *table) object.add(key.str(), JsonView(to_json_text(value)));
    return object.text();
  }
  if (const toml::array* array = node.as_array()) {
    Strings items;
    for (const toml::node& item : *array) items.push_back(to_json_text(item));
    return cat('[', join(items, ","), ']');
  }
  if (const auto* text = node.as_string()) return to_json(text->get());
  if (const auto* number = node.as_integer()) return to_json(number->get());
  if (const auto* boolean = node.as_boolean()) return to_json(boolean->get());
  if (const auto* number = node.as_floating_point()) {
    if (!std::isfinite(number->get())) throw Invalid("JSON has no inf or nan");
    return to_json(number->get());
  }
  std::ostringstream date;
  node.visit([&](const auto& value) { date << value; });
  return to_json(date.str());
}

}  // namespace

std::int64_t parse_bounded(std::string_view text, std::int64_t least, std::int64_t most) {
  const std::optional<std::int64_t> number = parse_integer(trim(text));
  if (!number || *number < least || *number > most)
    throw Invalid(cat("expected a whole number from ", least, " to ", most, ", not ", quote(text)));
  return *number;
}

bool parse_boolean(std::string_view text) {
  constexpr auto words = std::to_array<std::string_view>({"false", "true", "0", "1", "no", "yes"});
  return choose(text, words) % 2 == 1;
}

std::string Table::path_of(std::string_view key) const {
  return cat(name_, name_.empty() || key.empty() ? "" : ".", printable(key));
}

void Table::refuse(std::string_view key, std::string_view why) const {
  const toml::node& node = has(key) ? *table_.get(key) : table_;
  throw ConfigError(cat(printable(file_), ':', node.source().begin.line, ": ", path_of(key), ": ", why));
}

void Table::allow_only(std::span<const std::string_view> keys) const {
  for (const auto& [key, value] : table_) {
    if (std::ranges::find(keys, key.str()) == keys.end())
      refuse(key.str(), "unknown key" + suggestion(key.str(), keys));
  }
}

std::string Table::text_of(const toml::node& node) {
  if (node.is_number() || node.is_boolean()) return to_json_text(node);
  const auto* text = node.as_string();
  if (text == nullptr) throw Invalid("expected a string, a number or a boolean");
  if (text->get().find('\0') != std::string::npos) throw Invalid("it holds a NUL");
  return text->get();
}

std::optional<std::string> Table::text(std::string_view key) const {
  return read(key, [](std::string value) { return value; });
}

std::optional<std::int64_t> Table::integer(std::string_view key, std::int64_t least,
                                           std::int64_t most) const {
  return read(key, [&](const std::string& value) { return parse_bounded(value, least, most); });
}

std::optional<Strings> Table::command(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const toml::array* array = table_[key].as_array();
  if (array == nullptr)
    refuse(key, R"(expected a list of words, such as ["gzip", "-k", "file"]; no shell splits it)");
  Strings words;
  for (const toml::node& word : *array) words.push_back(at(key, [&] { return text_of(word); }));
  if (words.empty() || words.front().empty()) refuse(key, "the command is empty; name a program");
  return words;
}

ByName<std::string> Table::texts(std::string_view key) const {
  ByName<std::string> values;
  if (!has(key)) return values;
  const toml::table* table = table_[key].as_table();
  if (table == nullptr) refuse(key, R"(expected a table, such as { NAME = "value" })");
  const Table inner(file_, *table, path_of(key));
  for (const auto& [name, value] : *table) values.emplace(name.str(), inner.text(name.str()).value_or(""));
  return values;
}

std::optional<std::string> Table::json(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  return at(key, [&] { return to_json_text(*table_.get(key)); });
}

std::vector<std::pair<std::string, Table>> Table::tables(std::string_view key) const {
  std::vector<std::pair<std::string, Table>> found;
  if (!has(key)) return found;
  const std::string expected = cat("expected a table, such as [", key, ".NAME]");
  const toml::table* outer = table_[key].as_table();
  if (outer == nullptr) refuse(key, expected);
  const Table parent(file_, *outer, path_of(key));
  for (const auto& [name, value] : *outer) {
    if (!value.is_table()) parent.refuse(name.str(), expected);
    found.emplace_back(name.str(), Table(file_, *value.as_table(), parent.path_of(name.str())));
  }
  return found;
}

}  // namespace poold
