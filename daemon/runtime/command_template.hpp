#pragma once

#include <memory>

#include "daemon/core/rules.hpp"
#include "proto/json_view.hpp"

namespace re2 {
class RE2;
}

namespace poold {

/// A handler's command line, with {{name}} placeholders that a job's args fill.
class CommandTemplate {
 public:
  /// Throws Invalid for a placeholder in the program's name or in a script.
  explicit CommandTemplate(const Strings& words);

  /// The whole value must match `pattern`. Throws Invalid.
  void constrain(const std::string& name, const std::string& pattern);

  /// Throws Invalid for args that are missing or unsafe.
  [[nodiscard]] Strings fill(JsonView args) const;

  /// In order of first use, then those that only have a pattern.
  [[nodiscard]] const Strings& names() const { return names_; }

 private:
  struct Piece {
    std::string text;
    bool is_placeholder = false;
  };
  using Word = std::vector<Piece>;

  static Word parse(std::string_view text);
  static bool has_placeholder(const Word& word);
  [[nodiscard]] std::string value_of(const std::string& name, JsonView value, bool could_be_option) const;

  std::vector<Word> words_;
  Strings names_;
  ByName<std::shared_ptr<const re2::RE2>> patterns_;
};

}  // namespace poold
