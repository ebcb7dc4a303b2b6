#include "common/paths.hpp"

#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace poold {
namespace {

std::optional<std::string> xdg_folder(const std::string& name, std::string_view under_home) {
  if (auto folder = variable(name); folder && folder->starts_with('/')) return folder;
  if (const auto home = variable("HOME")) return cat(*home, '/', under_home);
  return std::nullopt;
}

}  // namespace

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool exists(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

std::string folder_of(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string current_folder() {
  const std::unique_ptr<char, void (*)(void*)> path(::getcwd(nullptr, 0), std::free);
  if (!path) throw_errno("cannot find the current folder");
  return path.get();
}

std::string resolve_path(std::string_view path, std::string_view base) {
  if (path.starts_with('/')) return std::string(path);
  if (const auto home = variable("HOME"); home && path.starts_with("~/")) return cat(*home, path.substr(1));
  while (path.starts_with("./")) path.remove_prefix(2);
  if (path.empty() || path == ".") return std::string(base);
  return cat(base, base.ends_with('/') ? "" : "/", path);
}

std::string default_state_dir() {
  const auto folder = xdg_folder("XDG_STATE_HOME", ".local/state");
  if (!folder) throw Invalid("HOME is not set, so there is no default state directory; set POOLD_STATE_DIR");
  return *folder + "/poold";
}

std::optional<std::string> default_config_file() {
  const auto folder = xdg_folder("XDG_CONFIG_HOME", ".config");
  if (!folder || !exists(*folder + "/poold/poold.toml")) return std::nullopt;
  return *folder + "/poold/poold.toml";
}

std::string socket_in(std::string_view state_dir) {
  return resolve_path("poold.sock", state_dir);
}

}  // namespace poold
