#include "daemon/handlers/spawn.hpp"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

// glibc's other name for clone(), which a sanitizer would take for a fork.
extern "C" int __clone(int (*)(void*), void*, int, void*,
                       ...);  // NOLINT(*-reserved-identifier,*-identifier-naming)

namespace poold {
namespace {

enum class Step : std::uint8_t { none, descriptors, user, folder, program };

/// The child shares the daemon's memory until it runs its program, so all is prepared for it here, and it
/// makes nothing but bare system calls.
struct Plan {
  /// After a free place, which a shell takes if the program turns out to be a script with no #! line.
  char** argv;
  char** envp;
  char** programs;
  const char* cwd;
  int umask;
  int* descriptors;
  int descriptor_count;
  const int* signals;
  std::size_t signal_count;
  const rlimit* descriptor_limit;
  const Account* user;
  const gid_t* groups;
  std::size_t group_count;
  bool dies_with_daemon;

  Step failed;
  int error;
};

#define POOLD_IN_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

POOLD_IN_CHILD int fail(Plan& plan, Step step, int error) {
  plan.failed = step;
  plan.error = error;
  return 127;
}

POOLD_IN_CHILD bool place_descriptors(const Plan& plan) {
  const int count = plan.descriptor_count;
  for (int i = 0; i < count; ++i) {  // Out of the way of each other first.
    if (plan.descriptors[i] < count)
      plan.descriptors[i] = static_cast<int>(::syscall(SYS_fcntl, plan.descriptors[i], F_DUPFD, count));
  }
  for (int i = 0; i < count; ++i) {
    if (::syscall(SYS_dup3, plan.descriptors[i], i, 0) < 0) return false;
  }
  return ::syscall(SYS_close_range, count, ~0U, 0) == 0;
}

/// As a shell searches: a file that may not be run is passed over, but remembered.
POOLD_IN_CHILD int run_program(const Plan& plan) {
  int error = ENOENT;
  for (char** program = plan.programs; *program != nullptr; ++program) {
    ::syscall(SYS_execve, *program, plan.argv, plan.envp);
    if (errno == ENOEXEC) {
      plan.argv[0] = *program;
      ::syscall(SYS_execve, plan.argv[-1], plan.argv - 1, plan.envp);
      return ENOEXEC;
    }
    if (errno == EACCES) error = EACCES;
    if (errno != EACCES && errno != ENOENT && errno != ENOTDIR) return errno;
  }
  return error;
}

POOLD_IN_CHILD int child_main(void* argument) {
  Plan& plan = *static_cast<Plan*>(argument);
  static constexpr std::uint64_t zeros[4]{};  // NOLINT(*-c-arrays): SIG_DFL, and the empty set
  constexpr std::size_t set_size = 8;
  ::syscall(SYS_setsid);
  if (plan.umask >= 0) ::syscall(SYS_umask, plan.umask);
  for (std::size_t i = 0; i < plan.signal_count; ++i)
    ::syscall(SYS_rt_sigaction, plan.signals[i], &zeros, nullptr, set_size);
  if (!place_descriptors(plan)) return fail(plan, Step::descriptors, errno);
  ::syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, plan.descriptor_limit, nullptr);
  if (plan.user != nullptr &&
      (::syscall(SYS_setgroups, plan.group_count, plan.groups) != 0 ||
       ::syscall(SYS_setgid, plan.user->gid) != 0 || ::syscall(SYS_setuid, plan.user->uid) != 0)) {
    return fail(plan, Step::user, errno);
  }
  if (plan.dies_with_daemon) ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
  if (*plan.cwd != '\0' && ::syscall(SYS_chdir, plan.cwd) != 0) return fail(plan, Step::folder, errno);
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &zeros, nullptr, set_size);
  return fail(plan, Step::program, run_program(plan));
}

/// Moving a process into a cgroup afterwards would stall for milliseconds. glibc has no wrapper for clone3,
/// and C++ cannot go on in a child that begins on another stack.
pid_t clone_into_cgroup(Plan& plan, std::span<char> stack, int cgroup, int& pidfd) {
  long result = -ENOSYS;
#ifdef __x86_64__
  clone_args arguments{.flags = CLONE_VM | CLONE_VFORK | CLONE_PIDFD | CLONE_INTO_CGROUP,
                       .pidfd = reinterpret_cast<std::uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD,
                       .stack = reinterpret_cast<std::uintptr_t>(stack.data()),
                       .stack_size = stack.size(),
                       .cgroup = static_cast<std::uint64_t>(cgroup)};
  asm volatile(
      "syscall; test %%rax, %%rax; jnz 1f;"
      "mov %%rdx, %%rdi; call *%%rbx; mov %%eax, %%edi; mov %[exit], %%eax; syscall; 1:"
      : "=a"(result)
      : "a"(SYS_clone3), "D"(&arguments), "S"(sizeof arguments), "d"(&plan),
        "b"(&child_main), [exit] "i"(SYS_exit)
      : "rcx", "r11", "memory", "cc");
#else
  std::ignore = std::tie(plan, stack, cgroup, pidfd);
#endif
  if (result < 0) errno = static_cast<int>(-result);
  return static_cast<pid_t>(result);
}

/// Strings in one block, with the list of pointers that execve takes.
class CStrings {
 public:
  template <class... Parts>
  void add(const Parts&... parts) {
    append_all(block_, parts..., '\0');
  }

  char** pointers() {
    for (std::size_t at = 0; at < block_.size(); at = block_.find('\0', at) + 1)
      pointers_.push_back(&block_[at]);
    pointers_.push_back(nullptr);
    return pointers_.data();
  }

 private:
  std::string block_;
  std::vector<char*> pointers_;
};

std::string_view search_path(const SpawnRequest& request) {
  for (const Variables* variables : {&request.extra, request.environment}) {
    if (const auto found = variables->find("PATH"); found != variables->end()) return found->second;
  }
  return "/usr/local/bin:/usr/bin:/bin";
}

[[noreturn]] void report(const SpawnRequest& request, const Plan& plan) {
  const std::string& program = request.argv.front();
  const std::string reason = errno_text(plan.error);
  if (plan.error == EAGAIN || plan.error == ENOMEM || plan.error == EMFILE || plan.error == ENFILE) {
    throw std::system_error(plan.error, std::generic_category(), "cannot start a process");
  }
  if (plan.failed == Step::descriptors) throw SpawnError(cat("cannot set up descriptors: ", reason), 126);
  if (plan.failed == Step::user)
    throw SpawnError(cat("cannot become the user ", quote(request.user->name), ": ", reason), 126);
  if (plan.failed == Step::folder)
    throw SpawnError(cat("cannot enter the folder (cwd) ", quote(request.cwd), ": ", reason), 126);
  const bool searched = plan.error == ENOENT && program.find('/') == std::string::npos;
  throw SpawnError(cat("cannot run ", quote(program), ": ", searched ? "it is not found in PATH" : reason),
                   plan.error == ENOENT ? 127 : 126);
}

std::vector<int> find_changed_signals() {
  std::vector<int> changed;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    // glibc keeps two for itself and will not tell of them.
    if (::sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) changed.push_back(number);
  }
  return changed;
}

}  // namespace

Spawner::Spawner() {
  ::getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
  const rlimit raised{descriptor_limit_.rlim_max, descriptor_limit_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

bool Spawner::can_start_in_cgroup() {
  Plan unused{};
  int pidfd = -1;
  return clone_into_cgroup(unused, {}, -1, pidfd) < 0 &&
         errno == EINVAL;  // Of the cgroup, so the call is allowed.
}

Spawned Spawner::spawn(const SpawnRequest& request, const Fd& cgroup) {
  if (!changed_signals_) changed_signals_ = find_changed_signals();
  child_stack_.resize(32768);

  CStrings argv;
  argv.add("/bin/sh");
  for (const std::string& word : request.argv) argv.add(word);
  CStrings envp;
  for (const auto& [name, value] : *request.environment) {
    if (!request.extra.contains(name)) envp.add(name, '=', value);
  }
  for (const auto& [name, value] : request.extra) envp.add(name, '=', value);
  CStrings programs;
  if (const std::string& program = request.argv.front(); program.find('/') != std::string::npos) {
    programs.add(program);
  } else {
    for (const std::string_view folder : split(search_path(request), ':'))
      programs.add(folder.empty() ? "." : folder, '/', program);
  }

  std::array descriptors = request.descriptors;
  Plan plan{.argv = argv.pointers() + 1,
            .envp = envp.pointers(),
            .programs = programs.pointers(),
            .cwd = request.cwd.c_str(),
            .umask = request.umask.value_or(-1),
            .descriptors = descriptors.data(),
            .descriptor_count = static_cast<int>(std::ranges::find(descriptors, -1) - descriptors.begin()),
            .signals = changed_signals_->data(),
            .signal_count = changed_signals_->size(),
            .descriptor_limit = &descriptor_limit_,
            .user = request.user,
            .groups = request.user != nullptr ? request.user->groups.data() : nullptr,
            .group_count = request.user != nullptr ? request.user->groups.size() : 0,
            .dies_with_daemon = request.dies_with_daemon,
            .failed = Step::none,
            .error = 0};

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // No handler of the daemon's may run in the child.
  int pidfd = -1;
  const pid_t pid = cgroup ? clone_into_cgroup(plan, child_stack_, cgroup.get(), pidfd)
                           : __clone(child_main, child_stack_.data() + child_stack_.size(),
                                     CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &plan, &pidfd);
  const int clone_error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) throw std::system_error(clone_error, std::generic_category(), "cannot start a process");

  Spawned spawned{pid, Fd(pidfd)};
  if (plan.failed == Step::none) return spawned;
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
  report(request, plan);
}

}  // namespace poold
