#pragma once

#include <string>

namespace poold {

/// So many bytes from the kernel's generator, up to 256, in hexadecimal.
std::string random_hex(std::size_t bytes);

}  // namespace poold
