#include "common/random.hpp"

#include <vector>

#include "common/fd.hpp"

namespace poold {

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (::getentropy(random.data(), random.size()) != 0) throw_errno("cannot get random bytes");
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : random) text += {digits[byte / 16], digits[byte % 16]};
  return text;
}

}  // namespace poold
