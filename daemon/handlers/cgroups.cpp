#include "daemon/handlers/cgroups.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/paths.hpp"
#include "daemon/handlers/procfs.hpp"
#include "daemon/handlers/spawn.hpp"

namespace poold {
namespace {

std::vector<pid_t> processes_in(const std::string& cgroup) {
  return procfs::parse_pids(read_file(cgroup + "/cgroup.procs").value_or(""), '\n');
}

/// systemd marks what it delegates. A user's own systemd does not, but all below it is that user's.
bool is_delegated(const std::string& cgroup) {
  char mark = 0;
  const bool is_marked = ::getxattr(cgroup.c_str(), "user.delegate", &mark, 1) == 1 && mark == '1';
  const bool is_users_service = ::geteuid() != 0 && variable("SYSTEMD_EXEC_PID") == cat(::getpid());
  return (is_marked || is_users_service) && ::access((cgroup + "/cgroup.procs").c_str(), W_OK) == 0 &&
         processes_in(cgroup) == std::vector{::getpid()};
}

}  // namespace

Cgroups::Cgroups() {
  const std::string lines = read_file("/proc/self/cgroup").value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.starts_with("0::")) continue;
    const std::string own = cat("/sys/fs/cgroup", line.substr(3));
    if (is_delegated(own) && Spawner::can_start_in_cgroup()) root_ = own;
  }
}

Cgroups::~Cgroups() {
  for (const Id id : free_) ::rmdir(path_of(id).c_str());
}

Cgroups::Id Cgroups::take() {
  if (free_.empty()) {
    const std::string path = path_of(Id{made_});
    if (::mkdir(path.c_str(), 0755) != 0 && errno != EEXIST)
      throw_errno(cat("cannot make the cgroup ", path));
    return Id{made_++};
  }
  const Id id = free_.back();
  free_.pop_back();
  return id;
}

void Cgroups::give_back(Id id) {
  if (members(id).empty()) free_.push_back(id);  // What would not die must not be taken for the next job's.
}

Fd Cgroups::open(Id id) const {
  return open_file(path_of(id), O_PATH | O_DIRECTORY);
}

std::vector<pid_t> Cgroups::members(Id id) const {
  return processes_in(path_of(id));
}

std::string Cgroups::path_of(Id id) const {
  return cat(root_, "/job-", id);
}

}  // namespace poold
