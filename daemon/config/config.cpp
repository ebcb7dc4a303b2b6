#include "daemon/config/config.hpp"

#include "common/fd.hpp"
#include "common/paths.hpp"
#include "daemon/config/machine.hpp"
#include "daemon/config/sections.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

using Text = const std::string&;

std::string parse_path(Text text, Text folder) {
  if (text.empty()) throw Invalid("the path is empty");
  return resolve_path(text, folder);
}

mode_t parse_mode(Text text) {
  mode_t mode = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  if (error != std::errc{} || *end != '\0' || mode > 0777)
    throw Invalid(cat(quote(text), R"( is not a file mode, such as "0660")"));
  return mode;
}

HttpAddress parse_address(Text text) {
  const std::size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  const auto is_allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || (has_brackets && c == ':');
  };
  if (colon == std::string::npos || host.empty() || !std::ranges::all_of(host, is_allowed)) {
    throw Invalid(
        cat(quote(text),
            R"( is not HOST:PORT; write "127.0.0.1:9180" for this machine, or "0.0.0.0:9180" for any)"));
  }
  return {host, static_cast<int>(parse_bounded(text.substr(colon + 1), 0, 65535))};
}

constexpr auto all_top_keys = std::to_array<TopKey>({
    {"state_dir", "Where jobs and their output are kept",
     [](Settings& s, Text text, Text folder) { s.state_dir = parse_path(text, folder); }},
    {"socket", "The socket's path (STATE_DIR/poold.sock)",
     [](Settings& s, Text text, Text folder) { s.socket = parse_path(text, folder); }},
    {"socket_mode", "The socket's mode (0600)",
     [](Settings& s, Text text, Text) { s.socket_mode = parse_mode(text); }},
    {"socket_group", "The socket's group",
     [](Settings& s, Text text, Text) { s.socket_group = find_group(text); }},
    {"admin_group", "A group that may do all but run its own commands",
     [](Settings& s, Text text, Text) { s.admin_group = find_group(text); }},
    {"allow_exec", "Run any command for the daemon's user and root (true unless a config is named)",
     [](Settings& s, Text text, Text) { s.allow_exec = parse_boolean(text); }},
    {"on_term", "The stop mode for TERM and INT: finish, wait or now (finish)",
     [](Settings& s, Text text, Text) { s.on_term = static_cast<StopMode>(choose(text, stop_mode_names)); }},
    {"stop_timeout", "How long a stop by signal waits before it interrupts jobs (20s)",
     [](Settings& s, Text text, Text) { s.stop_timeout = parse_duration(text); }},
    {"keep", "How long finished jobs are kept (7d)",
     [](Settings& s, Text text, Text) { s.keep = parse_duration(text); }},
    {"keep_bytes", "How much room finished jobs may take (1GiB)",
     [](Settings& s, Text text, Text) { s.keep_bytes = parse_size(text); }},
    {"log_limit", "Stored output per attempt (64MiB)",
     [](Settings& s, Text text, Text) { s.log_limit = parse_size(text); }},
    {"max_running", "A limit on running jobs over all pools",
     [](Settings& s, Text text, Text) {
       s.max_running = static_cast<int>(parse_bounded(text, 1, limits::workers));
     }},
    {"http", "HOST:PORT for metrics, health and the dashboard (off)",
     [](Settings& s, Text text, Text) { s.http = parse_address(text); }},
    {"log_level", "debug, info, warn or error (info)",
     [](Settings& s, Text text, Text) {
       s.log_level = static_cast<log::Level>(choose(text, log::level_names));
     }},
    {"log_format", "text or json (text)",
     [](Settings& s, Text text, Text) {
       s.log_format = static_cast<log::Format>(choose(text, log::format_names));
     }},
});

toml::table parse_file(const std::string& path) {
  constexpr std::size_t largest = 16U << 20U;
  const std::optional<std::string> text = read_file(path, largest);
  if (!text) throw ConfigError(cat("cannot read the config ", quote(path), ": ", errno_text()));
  if (text->size() > largest) throw ConfigError(cat("the config ", quote(path), " is over 16 MiB"));
  try {
    return toml::parse(*text, path);
  } catch (const toml::parse_error& failure) {
    throw ConfigError(cat(printable(path), ':', failure.source().begin.line, ": ",
                          is_utf8(*text) ? printable(failure.description())
                                         : "the file is not UTF-8, which TOML must be; save it as UTF-8"));
  }
}

void apply_override(Settings& settings, const TopKey& key, const ByName<std::string>& flags) {
  std::string source = cat("POOLD_", key.name);
  std::ranges::transform(source, source.begin(), [](unsigned char letter) { return std::toupper(letter); });
  std::optional<std::string> text = variable(source);
  if (const auto flag = flags.find(key.name); flag != flags.end()) {
    text = flag->second;
    source = cat("--", key.name);
    std::ranges::replace(source, '_', '-');
  }
  try {
    if (text) key.apply(settings, *text, text->starts_with('/') ? "/" : current_folder());
  } catch (const Invalid& problem) {
    throw ConfigError(cat(source, ": ", problem.what()));
  }
}

}  // namespace

std::span<const TopKey> top_keys() {
  return all_top_keys;
}

void check_reloadable(const Settings& current, const Settings& next) {
  if (next.state_dir != current.state_dir || next.socket != current.socket)
    throw ConfigError("state_dir and socket change only with a restart");
  if (current.http && next.http != current.http)
    throw ConfigError("once set, http changes only with a restart");
  for (const auto& [name, pool] : current.pools) {
    const auto same = next.pools.find(name);
    if (pool.shared && (same == next.pools.end() || same->second.shared != pool.shared))
      throw ConfigError(
          cat("pools.", name, ": once set, shared and the keys that go with it change only with a restart"));
  }
}

Settings load_settings(const ConfigSources& sources) {
  Settings settings;
  settings.cpus = usable_cpus();
  const std::optional<std::string> named = sources.file ? sources.file : variable("POOLD_CONFIG");
  settings.allow_exec = !named;
  toml::table document;
  std::string folder;
  if (const std::optional<std::string> file = named ? named : default_config_file()) {
    settings.config_file = resolve_path(*file, file->starts_with('/') ? "/" : current_folder());
    folder = folder_of(settings.config_file);
    document = parse_file(settings.config_file);
  }

  const Table top(settings.config_file, document, "");
  std::vector<std::string_view> names{"pools", "handlers", "schedules"};
  for (const TopKey& key : all_top_keys) names.push_back(key.name);
  for (const std::string_view name : {"max_workers", "min_workers"}) {
    if (top.has(name)) top.refuse(name, "it belongs to a pool; put it under [pools.default]");
  }
  top.allow_only(names);
  // As a number it is octal to one reader and decimal to another.
  if (top.is_integer("socket_mode")) top.refuse("socket_mode", R"(write it in quotes, such as "0660")");
  for (const TopKey& key : all_top_keys) {
    if (const auto text = top.text(key.name)) top.at(key.name, [&] { key.apply(settings, *text, folder); });
    apply_override(settings, key, sources.flags);
  }
  try {
    if (settings.state_dir.empty()) settings.state_dir = default_state_dir();
  } catch (const Invalid& problem) {
    throw ConfigError(problem.what());
  }
  if (settings.socket.empty()) settings.socket = socket_in(settings.state_dir);

  read_pools(top, folder, settings);
  read_handlers(top, folder, sources.natives, settings);
  read_schedules(top, settings);
  return settings;
}

}  // namespace poold
