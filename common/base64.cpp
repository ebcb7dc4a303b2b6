#include "common/base64.hpp"

#include "common/text.hpp"

namespace poold {
namespace {

constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t foreign = 0xff;

constexpr auto values = [] {
  std::array<std::uint8_t, 256> table{};
  table.fill(foreign);
  for (std::uint8_t i = 0; i < 64; ++i) table[static_cast<unsigned char>(alphabet[i])] = i;
  return table;
}();

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  char* out = text.data();
  unsigned bits = 0;
  unsigned held = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (held += 8; held >= 6; held -= 6) *out++ = alphabet[bits >> (held - 6) & 63U];
  }
  if (held > 0) *out = alphabet[bits << (6 - held) & 63U];
  return text;
}

std::string decode_base64(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  if (text.size() % 4 == 1) throw Invalid("its base64 is cut short");
  std::string bytes(text.size() * 3 / 4, '\0');
  char* out = bytes.data();
  unsigned bits = 0;
  unsigned held = 0;
  for (const char letter : text) {
    const std::uint8_t value = values[static_cast<unsigned char>(letter)];
    if (value == foreign) throw Invalid(cat(quote({&letter, 1}), " is not a base64 character"));
    bits = bits << 6U | value;
    held += 6;
    if (held >= 8) *out++ = static_cast<char>(bits >> (held -= 8));
  }
  return bytes;
}

}  // namespace poold
