#pragma once

#include "daemon/runtime/settings.hpp"

namespace poold {

/// A config that cannot be used. The message says where the fault is.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A top-level key, which is also a flag and a variable.
struct TopKey {
  std::string_view name;
  std::string_view help;
  /// A relative path is taken from `folder`. Throws Invalid.
  void (*apply)(Settings& settings, const std::string& text, const std::string& folder);
};
std::span<const TopKey> top_keys();

struct ConfigSources {
  std::optional<std::string> file;
  /// By key.
  ByName<std::string> flags;
  NativeHandlers natives;
};

/// Flag beats variable beats file. Throws ConfigError.
Settings load_settings(const ConfigSources& sources);
/// Throws ConfigError for a change that takes a restart.
void check_reloadable(const Settings& current, const Settings& next);

}  // namespace poold
