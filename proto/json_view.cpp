#include "proto/json_view.hpp"

#include <nlohmann/json.hpp>

#include "common/base64.hpp"
#include "common/text.hpp"
#include "proto/error.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

std::size_t end_of_string(std::string_view text, std::size_t at) {
  for (;;) {
    at = text.find('"', at + 1);
    if (at == std::string_view::npos) return text.size();
    const std::size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at + 1;
  }
}

/// Calls `visit` with each name and each value directly inside an object or array.
template <class Visit>
void each_part(std::string_view text, Visit visit) {
  int depth = 0;
  std::size_t begin = 1;
  for (std::size_t at = 1; at < text.size(); ++at) {
    const char letter = text[at];
    const bool closes = letter == '}' || letter == ']';
    if (letter == '"') {
      at = end_of_string(text, at) - 1;
    } else if (letter == '{' || letter == '[') {
      ++depth;
    } else if (depth > 0) {
      depth -= closes ? 1 : 0;
    } else if (closes || letter == ',' || letter == ':') {
      const std::string_view part = trim(text.substr(begin, at - begin));
      if (!part.empty()) visit(JsonView(part));
      begin = at + 1;
    }
  }
}

/// The same text with no number too large for a double, which the library would refuse. It is valid if that
/// is.
std::string with_small_numbers(std::string_view text) {
  std::string small;
  std::size_t digits = 0;
  bool is_exponent = false;
  for (const char letter : text) {
    const bool is_digit = letter >= '0' && letter <= '9';
    digits = is_digit ? digits + 1 : 0;
    if (!is_digit && letter != '+') is_exponent = letter == 'e' || letter == 'E';
    if (digits <= 100) small += is_digit && is_exponent ? '0' : letter;
  }
  return small;
}

template <class Visit>
void each_member(std::string_view text, Visit visit) {
  JsonView name;
  each_part(text, [&](JsonView part) {
    if (name) {
      visit(JsonView::Member{std::exchange(name, {}), part});
    } else {
      name = part;
    }
  });
}

}  // namespace

std::string JsonView::checked(std::string_view text) {
  std::string line(trim(without_bom(trim(text))));
  // The library takes a NUL for the end of its input.
  if (line.find('\0') != std::string::npos) throw Invalid("not valid JSON: it holds a NUL byte");
  if (!nlohmann::json::accept(line) && !nlohmann::json::accept(with_small_numbers(line))) {
    try {
      line = nlohmann::json::parse(line).dump();
    } catch (const nlohmann::json::exception& failure) {
      const std::string_view message = failure.what();
      throw Invalid(cat("not valid JSON: ", printable(message.substr(message.find(':') + 2, 200))));
    }
  }
  std::ranges::replace(line, '\n', ' ');
  return line;
}

void JsonView::refuse(std::string_view expected) const {
  if (text_.empty()) throw Invalid(cat("it is missing; give ", expected));
  // A container is not shown, since it may hold an environment.
  const std::string found = is_object() ? "an object" : is_array() ? "an array" : quote(text_);
  throw Invalid(cat("expected ", expected, ", not ", found));
}

std::string JsonView::string() const {
  if (!is_string()) refuse("a string");
  if (text_.find('\\') == std::string_view::npos) return std::string(text_.substr(1, text_.size() - 2));
  const auto decoded = nlohmann::json::parse(text_, nullptr, false);
  if (!decoded.is_string()) refuse("a string of whole characters");
  return decoded.get<std::string>();
}

std::string JsonView::bytes() const {
  const JsonView encoded = (*this)["base64"];
  return encoded ? decode_base64(encoded.string()) : string();
}

std::string JsonView::scalar() const {
  if (!is_number() && !is_string()) refuse("a string or a number");
  return is_number() ? std::string(text_) : string();
}

std::int64_t JsonView::integer() const {
  const std::optional<std::int64_t> number = parse_integer(text_);
  if (!number) refuse("a whole number");
  return *number;
}

std::int64_t JsonView::integer(std::int64_t least, std::int64_t most) const {
  const std::int64_t number = integer();
  if (number < least || number > most) refuse(cat("a number from ", least, " to ", most));
  return number;
}

double JsonView::number() const {
  double value = 0;
  if (!is_number() || std::from_chars(text_.begin(), text_.end(), value).ec != std::errc{})
    refuse("a number");
  return value;
}

bool JsonView::boolean() const {
  if (!is_boolean()) refuse("true or false");
  return is_true();
}

void JsonView::check_limits(std::string_view what) const {
  if (text_.size() > limits::value) {
    throw Error(ErrorKind::too_large, cat(what, ": ", text_.size(),
                                          " bytes is over the limit of 4 MiB; pass a file's path instead"));
  }
  if (text_.size() <= 2 * std::size_t{limits::nesting}) return;
  int depth = 0;
  for (std::size_t at = 0; at < text_.size(); ++at) {
    const char letter = text_[at];
    if (letter == '"') at = end_of_string(text_, at) - 1;
    if (letter == '}' || letter == ']') --depth;
    if ((letter == '{' || letter == '[') && ++depth > limits::nesting) {
      throw Error(ErrorKind::too_large, cat(what, ": nested more than ", limits::nesting, " levels deep"));
    }
  }
}

std::vector<JsonView> JsonView::items() const {
  if (!is_array()) refuse("an array");
  std::vector<JsonView> found;
  each_part(text_, [&](JsonView item) { found.push_back(item); });
  return found;
}

std::vector<JsonView::Member> JsonView::members() const {
  if (!is_object()) refuse("an object");
  std::vector<Member> found;
  each_member(text_, [&](const Member& member) { found.push_back(member); });
  return found;
}

JsonView JsonView::operator[](std::string_view name) const {
  JsonView found;
  if (!is_object()) return found;
  each_member(text_, [&](const Member& member) {
    if (member.is(name)) found = member.value;
  });
  return found;
}

}  // namespace poold
