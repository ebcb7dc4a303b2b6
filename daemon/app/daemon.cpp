#include "daemon/app/application.hpp"
#include "daemon/handlers/native.hpp"

namespace poold {
namespace {

int complain(const std::exception& problem, int status) {
  log::flush();
  std::ignore = write_all(STDERR_FILENO, cat("poold: ", problem.what(), '\n'));
  return status;
}

}  // namespace

struct Daemon::Registry {
  void add(const std::string& name, NativeHandler handler) {
    check_name(name);
    if (name == exec_handler || handlers.contains(name))
      throw Invalid(cat("there is already a handler ", quote(name)));
    handlers[name] = std::make_shared<const NativeHandler>(std::move(handler));
  }

  NativeHandlers handlers;
  std::size_t builtins = 0;
  ExceptionHook hook;
};

Daemon::Daemon() : registry_(std::make_unique<Registry>()) {
  add_builtins(*this);
  registry_->builtins = registry_->handlers.size();
}

Daemon::~Daemon() = default;

Daemon& Daemon::coroutine(const std::string& name, CoroutineHandler handler) {
  registry_->add(name, {.coroutine = std::move(handler)});
  return *this;
}

Daemon& Daemon::blocking(const std::string& name, BlockingHandler handler) {
  registry_->add(name, {.blocking = std::move(handler)});
  return *this;
}

Daemon& Daemon::on_exception(ExceptionHook hook) {
  registry_->hook = std::move(hook);
  return *this;
}

int Daemon::run(int argc, char** argv) {
  occupy_standard_descriptors();
  CommandLine line = parse_command_line(argc, argv);
  if (line.exit_status) return *line.exit_status;
  line.sources.natives = registry_->handlers;
  try {
    Settings settings = load_settings(line.sources);
    if (line.print_socket || line.check) {
      const std::string summary = cat(
          settings.config_file.empty() ? "the default config" : printable(settings.config_file), " is valid");
      return write_all(STDOUT_FILENO, cat(line.print_socket ? settings.socket : summary, '\n')) ? 0 : 1;
    }
    const int status =
        serve(line, std::move(settings), registry_->hook, registry_->handlers.size() > registry_->builtins);
    log::flush();
    return status;
  } catch (const ConfigError& problem) {
    return complain(problem, 2);
  } catch (const std::exception& problem) {
    return complain(problem, 1);
  }
}

}  // namespace poold
