#pragma once

#include <string>
#include <string_view>

namespace poold {

std::string encode_base64(std::string_view bytes);
/// Throws Invalid.
std::string decode_base64(std::string_view text);

}  // namespace poold
