#include "client/poolctl/job_request.hpp"

#include <sys/stat.h>

#include "client/poolctl/values.hpp"
#include "common/paths.hpp"

namespace poold::ctl {
namespace {

std::string as_on_interrupt(const std::string& text) {
  constexpr auto names = std::to_array<std::string_view>({"requeue", "fail"});
  return to_json(names[choose(text, names)]);
}

}  // namespace

void add_job_options(Cli& cli) {
  cli.param("--pool", "NAME", "The pool, for a command or a built-in handler", as_text);
  cli.param("--timeout", "DURATION", "End an attempt that runs longer", as_duration);
  cli.param("--kill-grace", "DURATION", "Between TERM and KILL (10s)", as_duration);
  cli.param("--retries", "N", "Further attempts after a failure (0)", as_integer);
  cli.param("--backoff", "DURATION", "The first wait before a retry, which then doubles (1s)", as_duration);
  cli.param("--max-backoff", "DURATION", "The longest such wait (1h)", as_duration);
  cli.param("--on-interrupt", "WHAT", "After a crash or a forced stop: requeue or fail", as_on_interrupt);
  cli.param("--priority", "N", "Higher starts first (0)", as_integer);
  cli.param("--delay", "DURATION", "Start no sooner than this from now", as_duration);
  cli.param("--at", "TIME", "Start no sooner than 02:30, or '2030-01-31 02:30'", as_time);
  cli.param("--after", "IDS", "Start once these jobs have succeeded", as_ids);
  cli.param("--serial", "TEXT", "Jobs with the same text run one at a time, in order", as_text);
  cli.param("--batch", "NAME", "Join this batch", as_text);
  cli.param("--max-failures", "N", "Cancel the rest of the batch once N jobs have failed", as_count);
  cli.param("--label", "TEXT", "A note that list shows", as_text);
}

std::string argv_json(const Strings& argv) {
  std::vector<Binary> words;
  words.reserve(argv.size());
  for (const std::string& word : argv) words.push_back({word});
  return to_json(words);
}

void add_surroundings(JsonObject& args, const Link& link) {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  args.add("cwd", Binary{current_folder()}).add("umask", mask);
  if (!link.is_trusted()) {
    tell("the daemon is another user's, so it is not given your environment");
    return;
  }
  std::vector<Binary> entries;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    if (const std::size_t equals = entry.find('='); equals > 0 && equals != std::string_view::npos)
      entries.push_back({entry});
  }
  args.add("env", entries);
}

}  // namespace poold::ctl
