#include "client/poolctl/endpoint.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>

#include "client/poolctl/failure.hpp"
#include "client/poolctl/terminal.hpp"
#include "common/paths.hpp"
#include "common/unix_socket.hpp"

namespace poold::ctl {
namespace {

std::string absolute(const std::string& path) {
  return path.starts_with('/') ? path : resolve_path(path, current_folder());
}

std::string own_state_dir() {
  const std::optional<std::string> named = variable("POOLD_STATE_DIR");
  return named ? absolute(*named) : default_state_dir();
}

/// The one beside poolctl, so that the two match.
std::string daemon_program() {
  std::string self(PATH_MAX, '\0');
  self.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::readlink("/proc/self/exe", self.data(), self.size()), 0)));
  const std::string sibling = folder_of(self) + "/poold";
  return !self.empty() && exists(sibling) ? sibling : "poold";
}

/// A daemon that a submit starts outlives it and hands its environment to handlers, so it gets none of what
/// may have been set for that one command.
Strings daemon_environment(bool whole) {
  constexpr auto lasting = std::to_array<std::string_view>(
      {"HOME=", "PATH=", "USER=", "LOGNAME=", "SHELL=", "LANG=", "LANGUAGE=", "LC_", "TZ=", "TMPDIR=", "XDG_",
       "POOLD_", "LD_LIBRARY_PATH=", "PYTHONPATH=", "NODE_PATH="});
  Strings entries;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    if (whole ||
        std::ranges::any_of(lasting, [&](std::string_view prefix) { return entry.starts_with(prefix); }))
      entries.emplace_back(entry);
  }
  return entries;
}

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs poold in a session of its own, and returns what it writes to `channel` before it closes that.
std::string run_daemon(Strings arguments, bool whole_environment, const Fd& log, int channel) {
  arguments.insert(arguments.begin(), daemon_program());
  Strings environment = daemon_environment(whole_environment);
  Pipe pipe = make_pipe();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, log.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe.write.get(), channel);
  posix_spawn_file_actions_addclosefrom_np(&actions, std::max(channel, STDERR_FILENO) + 1);
  if (variable("POOLD_CONFIG").value_or("/").starts_with('/'))
    posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, arguments[0].c_str(), &actions, &attributes,
                                   pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw Failure(Exit::no_daemon, cat("cannot run ", quote(arguments[0]), ": ", errno_text(error),
                                       "; install poold beside poolctl or in PATH"));
  pipe.write = Fd();
  return read_all(pipe.read.get()).value_or("");
}

Strings path_flags(const Endpoint& endpoint) {
  Strings flags;
  if (variable("POOLD_STATE_DIR")) flags.push_back("--state-dir=" + own_state_dir());
  if (endpoint.kind == Endpoint::Kind::other || variable("POOLD_SOCKET"))
    flags.push_back("--socket=" + absolute(endpoint.path));
  return flags;
}

/// The user's config may put the socket elsewhere, and only poold reads that.
void follow_config(Endpoint& endpoint) {
  if (endpoint.kind != Endpoint::Kind::own || (!default_config_file() && !variable("POOLD_CONFIG"))) return;
  Strings flags = path_flags(endpoint);
  flags.emplace_back("--print-socket");
  const std::string line = run_daemon(flags, true, open_file("/dev/null", O_WRONLY), STDOUT_FILENO);
  if (!line.empty()) endpoint.path = line.substr(0, line.size() - 1);
}

void warn_of_logout() {
  const std::string cgroup = read_file("/proc/self/cgroup").value_or("");
  const bool sessions_are_killed =
      ("\n" + read_file("/etc/systemd/logind.conf").value_or("")).find("\nKillUserProcesses=yes") !=
      std::string::npos;
  const bool lingers = exists("/var/lib/systemd/linger/" + variable("USER").value_or("-"));
  if ((cgroup.find("/user@") != std::string::npos && !lingers) ||
      (cgroup.find("/session-") != std::string::npos && sessions_are_killed)) {
    tell(
        "logging out will end the daemon and interrupt its jobs; to prevent that, run 'loginctl "
        "enable-linger' and start it with "
        "'systemctl --user start poold'");
  }
}

Fd start_daemon(const Endpoint& endpoint, Start start, bool& started) {
  const std::string folder = own_state_dir();
  make_private_folders(folder);
  const std::string log_path = folder + "/poold.log";
  const Fd log = open_file(log_path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW);
  // Of several that find no daemon, one starts it and the others wait here.
  const Fd turn = open_file(folder, O_RDONLY | O_DIRECTORY);
  ::flock(turn.get(), LOCK_EX);
  if (Fd socket = connect_unix(endpoint.path)) return socket;

  if (::lseek(log.get(), 0, SEEK_END) > 8 << 20) std::ignore = ::ftruncate(log.get(), 0);
  const off_t log_start = ::lseek(log.get(), 0, SEEK_END);
  Strings flags = path_flags(endpoint);
  flags.emplace_back("--ready-fd=3");
  if (start == Start::asked_paused) flags.emplace_back("--paused");
  started = !run_daemon(flags, start != Start::if_own, log, 3).empty();
  if (!started) ::wait(nullptr);  // Its last words are in the log once it has exited.
  if (Fd socket = connect_unix(endpoint.path)) {
    if (started) warn_of_logout();
    return socket;
  }
  ::lseek(log.get(), log_start, SEEK_SET);
  throw Failure(Exit::no_daemon, cat("the daemon did not start; from ", log_path, ":\n",
                                     trim(read_all(log.get()).value_or(""))));
}

}  // namespace

Endpoint find_endpoint(const std::optional<std::string>& socket, bool system) {
  using Kind = Endpoint::Kind;
  if (socket && system) throw Invalid("give --socket or --system, not both");
  if (system) return {std::string(system_socket), Kind::system};
  if (const std::optional<std::string> path = socket ? socket : variable("POOLD_SOCKET")) {
    return {*path, *path == system_socket ? Kind::system : Kind::other};
  }
  if (::geteuid() == 0 && !variable("POOLD_STATE_DIR") && exists(std::string(system_socket)))
    return {std::string(system_socket), Kind::system};
  return {socket_in(own_state_dir()), Kind::own};
}

Fd reach_daemon(Endpoint& endpoint, Start start, bool& started) {
  using Kind = Endpoint::Kind;
  if (Fd socket = connect_unix(endpoint.path)) return socket;
  follow_config(endpoint);
  if (Fd socket = connect_unix(endpoint.path)) return socket;
  if (errno != ENOENT && errno != ECONNREFUSED) {
    const bool is_denied = errno == EACCES;
    throw Failure(Exit::no_daemon, cat("cannot connect to ", quote(endpoint.path), ": ", errno_text(),
                                       is_denied ? "; ask to be added to the socket's group" : ""));
  }
  if (endpoint.kind != Kind::system &&
      (start >= Start::asked || (start == Start::if_own && endpoint.kind == Kind::own))) {
    return start_daemon(endpoint, start, started);
  }
  throw Failure(Exit::no_daemon, cat("no daemon listens on ", quote(endpoint.path), "; start one with ",
                                     endpoint.kind == Kind::system
                                         ? "'systemctl start poold', or your own with 'poolctl start'"
                                         : "'poolctl start'"));
}

}  // namespace poold::ctl
