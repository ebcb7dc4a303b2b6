#include "daemon/app/command_line.hpp"

#include <CLI/CLI.hpp>

namespace poold {

CommandLine parse_command_line(int argc, char** argv) {
  CommandLine line;
  CLI::App app("Runs jobs in worker pools, in the foreground. poolctl talks to it.", "poold");
  app.footer(
      "Each key is also a variable, such as POOLD_STATE_DIR. A flag beats a variable, which beats the "
      "file.\n\n"
      "Examples:\n"
      "  poold                                  your own daemon, as poolctl would start it\n"
      "  poold --config app.toml                only the handlers in that file\n"
      "  poold --config app.toml --check        say what is wrong with it, and exit");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.set_version_flag("--version", "poold " POOLD_VERSION);
  app.add_option_function<std::string>(
         "-c,--config", [&](const std::string& file) { line.sources.file = file; },
         "The config file (~/.config/poold/poold.toml, if there is one)")
      ->type_name("FILE");
  app.add_flag("--check", line.check, "Check the config and exit");
  app.add_flag("--print-socket", line.print_socket, "Print the socket's path and exit");
  app.add_flag("--paused", line.paused, "Pause all pools before any job starts");
  app.add_option("--ready-fd", line.ready_fd, "Write a line to this descriptor once requests are served")
      ->type_name("N");
  for (const TopKey& key : top_keys()) {
    std::string flag = cat("--", key.name);
    std::ranges::replace(flag, '_', '-');
    CLI::Option* option = app.add_option_function<std::string>(
        flag, [&](const std::string& text) { line.sources.flags[std::string(key.name)] = text; },
        std::string(key.help));
    option->type_name("VALUE")->group("Config keys");
    if (key.name == "allow_exec") option->expected(0, 1)->default_str("true");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& outcome) {
    line.exit_status = app.exit(outcome) == 0 ? 0 : 2;
  }
  return line;
}

}  // namespace poold
