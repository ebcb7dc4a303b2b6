#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace poold {

using Strings = std::vector<std::string>;

/// Input that cannot be used. The message names the cause; callers add where it was found.
class Invalid : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The number behind a strong id.
template <class Enum>
constexpr auto raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

inline void append(std::string& out, std::string_view text) {
  out += text;
}
inline void append(std::string& out, char letter) {
  out += letter;
}

template <std::integral Number>
void append(std::string& out, Number number) {
  std::array<char, 24> digits;  // NOLINT(*-member-init): filled by to_chars
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  out.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
}

template <class Enum>
  requires std::is_enum_v<Enum>
void append(std::string& out, Enum id) {
  append(out, raw(id));
}

template <class... Parts>
void append_all(std::string& out, const Parts&... parts) {
  (append(out, parts), ...);
}

template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  append_all(out, parts...);
  return out;
}

/// The length of the UTF-8 character that begins `text`, or 0 if none does.
std::size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);

/// Text that is safe on one line of a terminal: control characters and stray bytes are escaped.
std::string printable(std::string_view text);

/// A user's text as it appears in a message: printable, in quotes, and cut if long.
std::string quote(std::string_view text);

std::string_view trim(std::string_view text);
std::string_view without_bom(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "1 job", "2 jobs".
std::string counted(std::int64_t count, std::string_view noun);

/// "; did you mean 'x'?" for the known word nearest to a typo, or else the list of known words.
std::string suggestion(std::string_view typo, std::span<const std::string_view> known);

/// The position of `word` among `names`. Throws Invalid, listing them.
std::size_t choose(std::string_view word, std::span<const std::string_view> names);

}  // namespace poold
