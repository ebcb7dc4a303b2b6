#include "daemon/config/machine.hpp"

#include <grp.h>
#include <pwd.h>
#include <sched.h>

#include <thread>

#include "common/fd.hpp"
#include "common/paths.hpp"

namespace poold {
namespace {

std::string line_of(const std::string& path) {
  return std::string(trim(read_file(path).value_or("")));
}

/// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
std::optional<std::int64_t> quota_in(const std::string& folder, bool is_version_2) {
  const std::string text =
      is_version_2 ? line_of(folder + "/cpu.max")
                   : cat(line_of(folder + "/cpu.cfs_quota_us"), ' ', line_of(folder + "/cpu.cfs_period_us"));
  const auto words = split(text, ' ');
  const std::int64_t quota = parse_integer(words.front()).value_or(0);
  const std::int64_t period = parse_integer(words.back()).value_or(0);
  return quota > 0 && period > 0 ? std::optional((quota + period - 1) / period) : std::nullopt;
}

std::optional<unsigned> parse_id(const std::string& text) {
  const std::optional<std::int64_t> number = parse_integer(text);
  return number && *number >= 0 && *number < 0xffffffff ? std::optional(static_cast<unsigned>(*number))
                                                        : std::nullopt;
}

}  // namespace

int usable_cpus() {
  cpu_set_t set;
  std::int64_t cpus = ::sched_getaffinity(0, sizeof set, &set) == 0
                          ? CPU_COUNT(&set)
                          : std::int64_t{std::thread::hardware_concurrency()};
  const std::string groups = line_of("/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 3 ||
        (!fields[1].empty() && cat(',', fields[1], ',').find(",cpu,") == std::string::npos))
      continue;
    const std::string root = fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (std::string folder = cat(root, fields[2]); folder.starts_with(root); folder = folder_of(folder)) {
      cpus = std::min(cpus, quota_in(folder, fields[1].empty()).value_or(cpus));
    }
  }
  return static_cast<int>(std::max<std::int64_t>(cpus, 1));
}

gid_t find_group(const std::string& name) {
  if (const group* found = ::getgrnam(name.c_str())) return found->gr_gid;
  if (const auto number = parse_id(name)) return *number;
  throw Invalid(cat("there is no group ", quote(name)));
}

Account find_account(const std::string& name) {
  const std::optional<unsigned> number = parse_id(name);
  const passwd* found = number ? ::getpwuid(*number) : ::getpwnam(name.c_str());
  if (found == nullptr && !number) throw Invalid(cat("there is no user ", quote(name)));
  if (found == nullptr) return {name, "/", *number, *number, {}};

  Account account{found->pw_name, found->pw_dir, found->pw_uid, found->pw_gid, {}};
  int count = 0;
  while (::getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 0) {
    account.groups.resize(static_cast<std::size_t>(count));
  }
  account.groups.resize(static_cast<std::size_t>(count));
  return account;
}

}  // namespace poold
