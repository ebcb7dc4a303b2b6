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
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  const auto byte = [&](std::size_t at) {
    return at < bytes.size() ? unsigned{static_cast<unsigned char>(bytes[at])} : 0U;
  };
  char* out = text.data();
  for (std::size_t at = 0; at < bytes.size(); at += 3, out += 4) {
    const unsigned bits = byte(at) << 16U | byte(at + 1) << 8U | byte(at + 2);
    out[0] = alphabet[bits >> 18U];
    out[1] = alphabet[bits >> 12U & 63U];
    out[2] = alphabet[bits >> 6U & 63U];
    out[3] = alphabet[bits & 63U];
  }
  const std::size_t padding = (3 - bytes.size() % 3) % 3;
  return std::move(text.replace(text.size() - padding, padding, padding, '='));
}

std::string decode_base64(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes((text.size() + 3) / 4 * 3, '\0');
  unsigned seen = 0;
  const auto value = [&](std::size_t at) {
    const unsigned found = at < text.size() ? values[static_cast<unsigned char>(text[at])] : 0U;
    seen |= found;
    return found;
  };
  char* out = bytes.data();
  for (std::size_t at = 0; at < text.size(); at += 4, out += 3) {
    const unsigned bits = value(at) << 18U | value(at + 1) << 12U | value(at + 2) << 6U | value(at + 3);
    out[0] = static_cast<char>(bits >> 16U);
    out[1] = static_cast<char>(bits >> 8U);
    out[2] = static_cast<char>(bits);
  }
  if (seen == foreign || text.size() % 4 == 1) throw Invalid("it is not base64");
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

}  // namespace poold
