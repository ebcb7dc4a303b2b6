#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace poold {

/// One JSON value, as a slice of text that is already known to be valid. Nothing is converted until it
/// is asked for, so numbers pass through with every digit. Asking for the wrong type throws Invalid.
class JsonView {
 public:
  struct Member;

  JsonView() = default;
  explicit JsonView(std::string_view text) : text_(text) {}

  /// Checks text from a person, and puts it on one line. Throws Invalid.
  static std::string checked(std::string_view text);

  [[nodiscard]] std::string_view text() const { return text_; }
  /// Present, and not null.
  explicit operator bool() const { return !text_.empty() && text_[0] != 'n'; }
  [[nodiscard]] bool is_string() const { return text_.starts_with('"'); }
  [[nodiscard]] bool is_object() const { return text_.starts_with('{'); }
  [[nodiscard]] bool is_array() const { return text_.starts_with('['); }
  [[nodiscard]] bool is_boolean() const { return text_ == "true" || text_ == "false"; }
  [[nodiscard]] bool is_number() const { return !text_.empty() && text_[0] >= '-' && text_[0] <= '9'; }
  [[nodiscard]] bool is_true() const { return text_ == "true"; }

  [[nodiscard]] std::string string() const;
  /// A string, or {"base64": "..."}.
  [[nodiscard]] std::string bytes() const;
  /// A string's value, or a number's text.
  [[nodiscard]] std::string scalar() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool boolean() const;

  /// Throws Error `too_large` if this is too big or too deep to be a job's args or result.
  void check_limits(std::string_view what) const;

  [[nodiscard]] std::vector<JsonView> items() const;
  [[nodiscard]] std::vector<Member> members() const;
  /// The last member of that name, as other readers take it. Absent if there is none, or no object.
  JsonView operator[](std::string_view name) const;

 private:
  [[noreturn]] void refuse(std::string_view expected) const;

  std::string_view text_;
};

struct JsonView::Member {
  /// With its quotes.
  JsonView name;
  JsonView value;

  [[nodiscard]] bool is(std::string_view plain_name) const {
    const std::string_view text = name.text();
    if (text.size() == plain_name.size() + 2) return text.substr(1, plain_name.size()) == plain_name;
    // An escaped letter takes five bytes more than a plain one.
    return text.size() >= plain_name.size() + 7 && text.find('\\') != std::string_view::npos &&
           name.string() == plain_name;
  }
};

}  // namespace poold
