#include "daemon/handlers/process_tree.hpp"

#include <sys/wait.h>

#include <cstring>

#include "daemon/handlers/procfs.hpp"

namespace poold {
namespace {

using namespace std::chrono_literals;

/// What a job leaves behind may only be finishing, as `tee` does behind a redirection.
constexpr Duration leftovers_may_finish = 100ms;
constexpr Duration leftovers_grace = 500ms;
/// Beyond that, a leftover is another user's or stuck in the kernel.
constexpr Duration killing_takes = 3s;

Duration to_duration(timeval time) {
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_usec};
}

}  // namespace

ProcessTree::ProcessTree(Nursery& nursery, SpawnRequest& request, Callback on_over)
    : ProcessTree(nursery, nursery.start(request), std::move(on_over)) {}

ProcessTree::ProcessTree(Nursery& nursery, Spawned spawned, Callback on_over)
    : nursery_(nursery),
      root_(spawned.pid),
      pidfd_(nursery.loop(), std::move(spawned.pidfd)),
      on_over_(std::move(on_over)) {
  pidfd_.await(Watch::Event::readable, [this] {
    root_ended_ = true;
    if (!kill_at_) {
      term_at_ = mono_now() + leftovers_may_finish;
      kill_at_ = *term_at_ + leftovers_grace;
    }
    check();
  });
}

void ProcessTree::terminate(Duration grace) {
  if (!on_over_) return;
  const MonoTime now = mono_now();
  if (!kill_at_) send(SIGTERM, nursery_.members(root_, root_ended_));
  kill_at_ = std::min(kill_at_.value_or(MonoTime::max()), now + grace);
  if (!timer_) timer_.emplace(nursery_.loop(), [this] { check(); });
  timer_->no_later_than(*kill_at_);
}

void ProcessTree::check() {
  const MonoTime now = mono_now();
  const std::vector<pid_t> members = nursery_.members(root_, root_ended_);
  const MonoTime kill_at = kill_at_.value_or(now);
  if (root_ended_ && (members.empty() || now > kill_at + killing_takes)) {
    if (!members.empty()) log::warn("process ", members.front(), ", which a job left behind, will not die");
    reap();
    return;
  }
  if (now >= kill_at) {
    send(SIGKILL, members);
  } else if (term_at_ && now >= *term_at_) {
    term_at_.reset();
    send(SIGTERM, members);
  }
  // Descendants give no notice of their end, so while the tree is being ended it is looked at again.
  if (!timer_) timer_.emplace(nursery_.loop(), [this] { check(); });
  timer_->no_later_than(now + pause_);
  pause_ = std::min<Duration>(pause_ * 2, 50ms);
}

void ProcessTree::send(int signal, const std::vector<pid_t>& members) const {
  for (const int number : {signal, SIGCONT}) {
    ::kill(-root_, number);
    for (const pid_t pid : members) {
      if (::getpgid(pid) != root_) ::kill(pid, number);
    }
  }
}

void ProcessTree::reap() {
  ::kill(-root_, SIGKILL);  // The whole of the clean-up on a kernel that does not list children.
  if (::wait4(root_, &status_, WNOHANG, &usage_) != root_) status_ = SIGKILL;  // Unknown is not success.
  nursery_.forget(root_);
  timer_.reset();
  std::exchange(on_over_, nullptr)();
}

Bytes ProcessTree::resident_memory() {
  Bytes total = 0;
  if (!on_over_) return total;
  for (const pid_t pid : nursery_.members(root_, root_ended_))
    total += procfs::status_of(pid).value_or(procfs::Status{}).resident;
  return total;
}

std::string ProcessTree::ending() const {
  if (WIFEXITED(status_)) return cat("exited with status ", WEXITSTATUS(status_));
  return cat("was killed by signal ", WTERMSIG(status_), " (", ::strsignal(WTERMSIG(status_)), ')');
}

void ProcessTree::describe(AttemptDetails& details) const {
  if (WIFEXITED(status_)) {
    details.exit_code = WEXITSTATUS(status_);
  } else {
    details.signal = WTERMSIG(status_);
  }
}

void ProcessTree::measure(AttemptDetails& details) const {
  details.cpu_time = to_duration(usage_.ru_utime) + to_duration(usage_.ru_stime);
  // The kernel begins a program's figure with that of the process that started it.
  rusage own{};
  ::getrusage(RUSAGE_THREAD, &own);
  details.peak_memory = kib * usage_.ru_maxrss;
  details.peak_is_only_a_bound = usage_.ru_maxrss <= own.ru_maxrss;
}

}  // namespace poold
