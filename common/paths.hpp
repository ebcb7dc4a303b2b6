#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace poold {

inline constexpr std::string_view system_socket = "/run/poold/poold.sock";

/// An environment variable that is set and not empty.
std::optional<std::string> variable(const std::string& name);

bool exists(const std::string& path);
std::string folder_of(std::string_view path);
std::string current_folder();
/// `path`, taken from `base` unless it is absolute or begins with "~/".
std::string resolve_path(std::string_view path, std::string_view base);

/// Where a user's own daemon keeps things when nothing says otherwise.
std::string default_state_dir();
std::optional<std::string> default_config_file();
std::string socket_in(std::string_view state_dir);

}  // namespace poold
