#include "daemon/handlers/procfs.hpp"

#include <dirent.h>

#include <ctime>
#include <memory>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace poold::procfs {
namespace {

std::vector<pid_t> numbered_entries(const std::string& path) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    if (const auto number = parse_integer(&entry->d_name[0])) numbers.push_back(static_cast<pid_t>(*number));
  }
  return numbers;
}

}  // namespace

std::optional<Status> status_of(pid_t pid) {
  const std::string text = read_file(cat("/proc/", pid, "/stat")).value_or("");
  // The fields after the name, which may itself hold spaces and brackets. proc(5) numbers them from 3.
  const auto fields = split(trim(std::string_view(text).substr(text.rfind(')') + 1)), ' ');
  if (fields.size() < 22) return std::nullopt;
  const auto field = [&](std::size_t number) { return parse_integer(fields[number - 3]).value_or(0); };
  const bool is_dead = (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1;
  return Status{pid,       static_cast<pid_t>(field(4)), static_cast<pid_t>(field(6)), is_dead,
                field(22), field(24) * ::getpagesize()};
}

std::optional<std::uint64_t> tree_of(pid_t pid) {
  const std::string environment = read_file(cat("/proc/", pid, "/environ")).value_or("");
  const std::string prefix = cat(tree_variable, '=');
  for (const std::string_view entry : split(environment, '\0')) {
    if (entry.starts_with(prefix)) return parse_integer(entry.substr(prefix.size()));
  }
  return std::nullopt;
}

std::vector<pid_t> children_of(pid_t pid) {
  std::string text;
  for (const pid_t thread : numbered_entries(cat("/proc/", pid, "/task"))) {
    text += read_file(cat("/proc/", pid, "/task/", thread, "/children")).value_or("");
  }
  return parse_pids(text);
}

std::vector<pid_t> all_processes() {
  return numbered_entries("/proc");
}

std::vector<pid_t> parse_pids(std::string_view text, char separator) {
  std::vector<pid_t> pids;
  for (const std::string_view word : split(text, separator)) {
    if (const auto number = parse_integer(word)) pids.push_back(static_cast<pid_t>(*number));
  }
  return pids;
}

std::int64_t ticks_now() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  const std::int64_t per_second = ::sysconf(_SC_CLK_TCK);
  return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

}  // namespace poold::procfs
