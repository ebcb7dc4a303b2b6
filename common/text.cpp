#include "common/text.hpp"

#include <algorithm>
#include <cwchar>
#include <numeric>

namespace poold {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

/// C0 and C1 controls, and the marks that reverse the direction of the text around them.
bool is_control(std::string_view character) {
  if (character.size() == 1) return character < " " || character == "\x7f";
  return character < "\xc2\xa0" ||
         (character.starts_with("\xe2\x80") && character.substr(2) >= "\xa8" &&
          character.substr(2) <= "\xae") ||
         (character.starts_with("\xe2\x81") && character.substr(2) >= "\xa6" &&
          character.substr(2) <= "\xa9");
}

void append_escaped(std::string& out, char byte) {
  constexpr std::string_view hex = "0123456789abcdef";
  const auto code = static_cast<unsigned char>(byte);
  if (byte == '\n') {
    out += "\\n";
  } else if (byte == '\t') {
    out += "\\t";
  } else {
    append_all(out, "\\x", hex[code >> 4U], hex[code & 15U]);
  }
}

std::string listed(std::span<const std::string_view> words) {
  return join(Strings(words.begin(), words.end()), ", ");
}

}  // namespace

std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0U) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xf0 && byte(1) < 0x90);
  const bool unassignable = (lead == 0xed && byte(1) > 0x9f) || (lead == 0xf4 && byte(1) > 0x8f);
  return overlong || unassignable ? 0 : length;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<std::size_t>(length, 1));
    if (length == 0 || is_control(character)) {
      for (const char byte : character) append_escaped(out, byte);
    } else {
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 200;
  return cat('\'', printable(text.substr(0, longest)), text.size() > longest ? "...'" : "'");
}

std::string_view trim(std::string_view text) {
  const auto blank = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
  };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) append_all(out, &part == parts.data() ? "" : separator, part);
  return out;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return cat(count, ' ', noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view typo, std::span<const std::string_view> known) {
  if (known.empty()) return {};
  typo = typo.substr(0, 64);
  const std::string_view nearest = std::ranges::min(known, {}, [&](std::string_view word) {
    return word.starts_with(typo) ? 0 : edit_distance(typo, word);
  });
  if (edit_distance(typo, nearest) <= std::max<std::size_t>(2, (nearest.size() + 1) / 2)) {
    return cat("; did you mean ", quote(nearest), '?');
  }
  return cat("; known are: ", listed(known.first(std::min<std::size_t>(known.size(), 30))));
}

std::size_t choose(std::string_view word, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) throw Invalid(cat(quote(word), " is not one of: ", listed(names)));
  return static_cast<std::size_t>(found - names.begin());
}

}  // namespace poold
