#include <csignal>

#include "client/poolctl/commands.hpp"
#include "client/poolctl/completion.hpp"

namespace poold::ctl {
namespace {

constexpr std::array commands{
    &submit_command,    &map_command,    &status_command,     &top_command,     &dashboard_command,
    &events_command,    &list_command,   &show_command,       &logs_command,    &wait_command,
    &cancel_command,    &retry_command,  &prioritize_command, &batches_command, &handlers_command,
    &schedules_command, &pause_command,  &resume_command,     &resize_command,  &reload_command,
    &prune_command,     &backup_command, &start_command,      &stop_command,    &stop_wait_command};

std::string overview() {
  std::string text =
      "Gives jobs to poold, and shows and controls them.\n\nUsage: poolctl [--socket PATH | --system] "
      "[--json] COMMAND ...\n\nCommands:\n";
  for (const Command* command : commands)
    append_all(text, "  ", command->name, std::string(12 - command->name.size(), ' '), command->summary,
               '\n');
  return text + R"(
Examples:
  poolctl submit -- make -j4             starts your daemon if none runs
  poolctl logs -f 1
  find . -name '*.log' | poolctl map -- gzip
  poolctl submit --help

Exit status: 0; 1 a job waited for did not succeed; 2 usage; 3 no daemon; 4 refused;
5 no such job; 124 wait's --timeout ran out. submit --wait exits as its job did.
)";
}

int run(Strings arguments) {
  if (!arguments.empty() && arguments.front() == "complete") {
    complete(commands, {arguments.begin() + 1, arguments.end()});
    return 0;
  }
  auto word = arguments.begin();
  for (; word != arguments.end() && word->starts_with('-') && *word != "--"; ++word) {
    if (*word == "--socket" && word + 1 != arguments.end()) ++word;
  }
  if (word != arguments.end() && *word == "help") {
    word = arguments.erase(word);
    word = arguments.insert(word, "--help") + 1;
  }
  if (word == arguments.end()) {
    const auto has = [&](std::string_view option) {
      return std::ranges::find(arguments, option) != arguments.end();
    };
    if (!has("--version") && !has("--help") && !has("-h")) throw Invalid("name a command\n\n" + overview());
    print(has("--version") ? "poolctl " POOLD_VERSION "\n" : overview());
    return 0;
  }

  std::vector<std::string_view> names;
  for (const Command* command : commands) {
    names.push_back(command->name);
    if (command->name != *word) continue;
    arguments.erase(word);
    Cli cli(*command, std::move(arguments));
    try {
      return command->run(cli);
    } catch (const Failure& failure) {
      // A reader that has seen enough is no failure, unless jobs were cancelled for it.
      if (failure.status() != Exit::reader_gone || command == &submit_command || command == &map_command ||
          command == &wait_command)
        throw;
      return 0;
    }
  }
  throw Invalid(cat("there is no command ", quote(*word), suggestion(*word, names)));
}

}  // namespace
}  // namespace poold::ctl

int main(int argc, char** argv) {
  using namespace poold;
  using namespace poold::ctl;
  occupy_standard_descriptors();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  try {
    return run(Strings(argv + 1, argv + argc));
  } catch (const Failure& failure) {
    if (*failure.what() != '\0') tell(failure.what());
    return raw(failure.status());
  } catch (const Invalid& problem) {
    tell(problem.what());
    return raw(Exit::usage);
  } catch (const std::exception& problem) {
    tell(problem.what());
    return raw(Exit::job_failed);
  }
}
