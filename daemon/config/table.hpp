#pragma once

#include <toml++/toml.h>

#include <optional>

#include "daemon/core/rules.hpp"

namespace poold {

/// Reads one table of a config file. Every error names the file, the line and the key.
class Table {
 public:
  /// `name` is dotted, and empty for the top level.
  Table(const std::string& file, const toml::table& table, std::string name)
      : file_(file), table_(table), name_(std::move(name)) {}

  [[nodiscard]] bool has(std::string_view key) const { return table_.contains(key); }
  void allow_only(std::span<const std::string_view> keys) const;
  /// An empty key stands for the table itself.
  [[noreturn]] void refuse(std::string_view key, std::string_view why) const;

  /// Runs `work`, and blames an Invalid from it on the key.
  template <class Work>
  auto at(std::string_view key, Work work) const {
    try {
      return work();
    } catch (const Invalid& problem) {
      refuse(key, problem.what());
    }
  }

  /// Gives `convert` the text of a string, number or boolean, as a flag would have it.
  template <class Convert>
  auto read(std::string_view key, Convert convert) const -> std::optional<decltype(convert(std::string()))> {
    if (!has(key)) return std::nullopt;
    return at(key, [&] { return convert(text_of(*table_.get(key))); });
  }

  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key, std::int64_t least,
                                                    std::int64_t most) const;
  [[nodiscard]] std::optional<Strings> command(std::string_view key) const;
  [[nodiscard]] ByName<std::string> texts(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> json(std::string_view key) const;
  /// The tables under a key, by name.
  [[nodiscard]] std::vector<std::pair<std::string, Table>> tables(std::string_view key) const;
  [[nodiscard]] bool is_integer(std::string_view key) const { return table_[key].is_integer(); }

 private:
  static std::string text_of(const toml::node& node);
  [[nodiscard]] std::string path_of(std::string_view key) const;

  const std::string& file_;
  const toml::table& table_;
  std::string name_;
};

/// These throw Invalid.
std::int64_t parse_bounded(std::string_view text, std::int64_t least, std::int64_t most);
bool parse_boolean(std::string_view text);

}  // namespace poold
