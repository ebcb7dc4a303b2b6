#pragma once

// The config as plain, validated data.

#include <sys/types.h>

#include <algorithm>
#include <memory>

#include "daemon/core/cron.hpp"
#include "daemon/runtime/command_template.hpp"
#include "daemon/runtime/log.hpp"

namespace poold {

inline constexpr std::string_view default_pool = "default";
inline constexpr std::string_view exec_handler = "exec";

/// In order of haste.
enum class StopMode : std::uint8_t { wait, finish, now };
inline constexpr auto stop_mode_names = std::to_array<std::string_view>({"wait", "finish", "now"});

struct Account {
  std::string name;
  std::string home;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

/// Where and as whom a process starts.
struct Surroundings {
  std::string cwd;
  ByName<std::string> env;
  std::optional<Account> user;
};

struct NativeHandler;
using NativeHandlers = ByName<std::shared_ptr<const NativeHandler>>;

enum class HandlerKind : std::uint8_t { exec, command, warm, native };
inline constexpr auto handler_kind_names =
    std::to_array<std::string_view>({"exec", "command", "warm", "native"});

struct HandlerSettings {
  std::string name;
  HandlerKind kind = HandlerKind::native;
  /// None where the submitter chooses.
  std::optional<std::string> pool;
  PolicyOverrides policy;
  std::optional<CommandTemplate> command;
  Surroundings surroundings;
  std::shared_ptr<const NativeHandler> native;

  [[nodiscard]] bool starts_a_process() const { return kind <= HandlerKind::command; }
};

struct SharedSettings {
  /// These may hold passwords.
  Strings urls;
  /// Paths, or empty.
  std::string credentials;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::optional<int> replicas;
  Duration lease = std::chrono::seconds{12};

  bool operator==(const SharedSettings&) const = default;
};

struct PoolSettings {
  PoolRules rules;
  Strings worker;
  Surroundings surroundings;
  Duration start_timeout = std::chrono::seconds{60};
  std::optional<std::int64_t> max_jobs;
  std::optional<Bytes> max_memory;
  std::optional<SharedSettings> shared;
};

struct ScheduleSettings {
  std::string cron_text;
  Cron cron;
  std::string zone_name;
  cctz::time_zone zone;
  std::string handler;
  std::string args;
  bool allow_overlap = false;
  bool catch_up = true;
};

struct HttpAddress {
  std::string host;
  /// 0 lets the system choose.
  int port = 0;

  [[nodiscard]] std::string text() const {
    return host.find(':') == std::string::npos ? cat(host, ':', port) : cat('[', host, "]:", port);
  }
  bool operator==(const HttpAddress&) const = default;
};

struct Settings {
  std::string config_file;
  std::string state_dir;
  std::string socket;
  mode_t socket_mode = 0600;
  std::optional<gid_t> socket_group;
  std::optional<gid_t> admin_group;
  bool allow_exec = false;
  StopMode on_term = StopMode::finish;
  Duration stop_timeout = std::chrono::seconds{20};
  Duration keep = std::chrono::days{7};
  Bytes keep_bytes = gib;
  Bytes log_limit = 64 * mib;
  /// Zero means no limit.
  int max_running = 0;
  std::optional<HttpAddress> http;
  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::text;
  int cpus = 1;

  ByName<PoolSettings> pools;
  /// By name.
  std::vector<HandlerSettings> handlers;
  ByName<ScheduleSettings> schedules;

  [[nodiscard]] std::vector<std::string_view> handler_names() const {
    std::vector<std::string_view> names(handlers.size());
    std::ranges::transform(handlers, names.begin(), &HandlerSettings::name);
    return names;
  }

  [[nodiscard]] const HandlerSettings* find_handler(std::string_view name) const {
    const auto found = std::ranges::lower_bound(handlers, name, {},
                                                [](const auto& h) -> std::string_view { return h.name; });
    return found != handlers.end() && found->name == name ? &*found : nullptr;
  }
};
using SettingsRef = std::shared_ptr<const Settings>;

/// Pools and handlers are named with letters, digits and "_.:-", so that a name is safe anywhere. Throws
/// Invalid.
inline void check_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == ':' || c == '-';
  };
  if (name.empty() || name.size() > 100 || name[0] == '-' || !std::ranges::all_of(name, allowed)) {
    throw Invalid(
        cat(quote(name), " is not a usable name; use up to 100 letters, digits, '_', '.', ':' and '-'"));
  }
}

}  // namespace poold
