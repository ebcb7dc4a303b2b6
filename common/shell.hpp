#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace poold {

/// `word` as a POSIX shell reads it back.
std::string shell_quote(std::string_view word);

/// The positions in `argv` that an interpreter will run as code: the script of `sh -c` and its like,
/// also behind a wrapper such as `env` or `sudo`. Data must not be pasted into these.
std::vector<std::size_t> script_positions(std::span<const std::string> argv);

}  // namespace poold
