#include "daemon/handlers/nursery.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "daemon/handlers/procfs.hpp"

namespace poold {
namespace {

constexpr auto withheld_prefixes = std::to_array<std::string_view>(
    {"NOTIFY_SOCKET=", "LISTEN_FDS=", "LISTEN_PID=", "LISTEN_FDNAMES=", "LISTEN_PIDFDID=", "WATCHDOG_PID=",
     "WATCHDOG_USEC=", "JOURNAL_STREAM=", "INVOCATION_ID=", "SYSTEMD_EXEC_PID=", "MAINPID=", "MANAGERPID=",
     "MEMORY_PRESSURE_", "FDSTORE=", "RUNTIME_DIRECTORY=", "STATE_DIRECTORY=", "CONFIGURATION_DIRECTORY=",
     "POOLD_JOB_ID=", "POOLD_ATTEMPT="});

Variables own_environment() {
  Variables variables;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const std::size_t equals = entry.find('=');
    const bool withheld = std::ranges::any_of(
        withheld_prefixes, [&](std::string_view prefix) { return entry.starts_with(prefix); });
    if (equals != std::string_view::npos && !withheld)
      variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

Fd child_signal_descriptor() {
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be thrown away.
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGCHLD);
  ::pthread_sigmask(SIG_BLOCK, &mask, nullptr);
  return checked_fd(::signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch for child processes");
}

}  // namespace

Nursery::Nursery(Loop& loop, Ledger& ledger, bool shares_process)
    : loop_(loop),
      ledger_(ledger),
      environment_(own_environment()),
      null_device_(open_file("/dev/null", O_RDONLY)),
      children_file_(::open(cat("/proc/self/task/", ::getpid(), "/children").c_str(), O_RDONLY | O_CLOEXEC)),
      shares_process_(shares_process),
      child_signal_(loop, child_signal_descriptor()),
      reap_timer_(loop, [this] {
        signalfd_siginfo info{};
        std::ignore = ::read(child_signal_.fd(), &info, sizeof info);
        reap_adopted();
        await_child_signal();
      }) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  adopts_only_ours_ = !shares_process && ::getpid() != 1 && procfs::children_of(::getpid()).empty();
  await_child_signal();
}

/// Roots are watched by pidfd. The signal serves only to reap the adopted, which is in no hurry.
void Nursery::await_child_signal() {
  child_signal_.await(Watch::Event::readable, [this] { reap_timer_.after(std::chrono::milliseconds{50}); });
}

Spawned Nursery::start(SpawnRequest& request) {
  Ledger::Entry& entry = ledger_.take();
  entry = {.started = procfs::ticks_now(), .tree = random_() >> 1U | 1U};
  request.extra[std::string(procfs::tree_variable)] = cat(entry.tree);
  Tree tree{.entry = &entry};
  try {
    if (cgroups_.is_available()) tree.cgroup = cgroups_.take();
    Spawned spawned = spawner_.spawn(request, tree.cgroup ? cgroups_.open(*tree.cgroup) : Fd());
    entry.pid = spawned.pid;
    trees_[spawned.pid] = tree;
    return spawned;
  } catch (...) {
    release(tree);
    throw;
  }
}

std::vector<pid_t> Nursery::members(pid_t root, bool root_ended) {
  std::vector<pid_t> found = reap_adopted();
  if (const std::optional<Cgroups::Id> cgroup = trees_.at(root).cgroup) return cgroups_.members(*cgroup);
  std::erase_if(found, [&](pid_t pid) { return !belongs(pid, root); });
  if (!root_ended) found.push_back(root);
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const pid_t child : procfs::children_of(found[next])) found.push_back(child);
  }
  trees_.at(root).seen = {found.begin(), found.end()};
  return found;
}

void Nursery::forget(pid_t root) {
  release(trees_.extract(root).mapped());
}

void Nursery::release(const Tree& tree) {
  ledger_.give_back(*tree.entry);
  if (tree.cgroup) cgroups_.give_back(*tree.cgroup);
}

std::vector<pid_t> Nursery::reap_adopted() {
  for (;;) {
    ::lseek(children_file_.get(), 0, SEEK_SET);
    std::vector<pid_t> children = procfs::parse_pids(read_all(children_file_.get()).value_or(""));
    std::erase_if(children, [&](pid_t pid) {
      return trees_.contains(pid) || (shares_process_ && ::getsid(pid) == ::getsid(0));
    });
    // One that has just ended may have handed over children of its own, so look again.
    if (std::ranges::count_if(children, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) == pid; }) ==
        0)
      return children;
  }
}

bool Nursery::belongs(pid_t pid, pid_t root) const {
  const Tree& tree = trees_.at(root);
  const pid_t session = ::getsid(pid);
  if (session == root || tree.seen.contains(pid)) return true;
  if (trees_.contains(session)) return false;
  const std::optional<std::uint64_t> mark = procfs::tree_of(pid);
  if (mark == tree.entry->tree) return true;

  // It has shed both session and mark. It is nobody else's if no other tree is old enough to have made it.
  const std::optional<procfs::Status> status = procfs::status_of(pid);
  return adopts_only_ours_ && status && std::ranges::none_of(trees_, [&](const auto& other) {
           return other.first != root && other.second.entry->started <= status->started;
         });
}

}  // namespace poold
