#include "daemon/handlers/process_job.hpp"

#include <sys/mman.h>

#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/exec_args.hpp"

namespace poold {
namespace {

/// A file rather than a pipe, so that a program which never reads its input holds nothing up.
Fd input_file(std::string_view bytes) {
  Fd file = checked_fd(::memfd_create("stdin", MFD_CLOEXEC), "cannot make a job's input");
  if (!write_all(file.get(), bytes) || ::lseek(file.get(), 0, SEEK_SET) != 0)
    throw_errno("cannot write a job's input");
  return file;
}

}  // namespace

ProcessJob::ProcessJob(Workshop& workshop, Run& run, Callback on_end)
    : workshop_(workshop), run_(run), on_end_(std::move(on_end)) {
  try_start();
}

void ProcessJob::stop() {
  if (tree_) tree_->terminate(run_.kill_grace);
}

void ProcessJob::try_start() {
  try {
    spawn();
    return;
  } catch (const std::system_error& shortage) {  // The daemon's own, so the job waits rather than fails.
    if (!timer_)
      log::write(log::Level::warn, cat(shortage.what(), "; the job waits"), {run_.id, run_.handler->name});
    pipes_.reset();
    later(std::chrono::milliseconds{100});
    return;
  } catch (const SpawnError& failure) {
    run_.record.fail(Reason::spawn, failure.what());
    run_.record.detail().exit_code = failure.exit_code();
  } catch (const Invalid& failure) {  // The handler's config has changed since the job was accepted.
    run_.record.fail(Reason::spawn, failure.what());
  }
  later(Duration::zero());
}

void ProcessJob::later(Duration delay) {
  if (!timer_) {
    timer_.emplace(workshop_.engine.loop, [this] {
      if (run_.stop == StopCause::none && run_.record.state != State::failed) {
        try_start();
      } else {
        std::exchange(on_end_, nullptr)();
      }
    });
  }
  timer_->after(delay);
}

void ProcessJob::spawn() {
  SpawnRequest request = workshop_.request_for(*run_.worker, run_.handler->surroundings);
  request.extra["POOLD_JOB_ID"] = cat(run_.id);
  request.extra["POOLD_ATTEMPT"] = cat(run_.record.number);
  Fd input;
  if (const std::optional<CommandTemplate>& command = run_.handler->command) {
    request.argv = command->fill(JsonView(run_.args));
    input = input_file(cat(run_.args, '\n'));
  } else {
    ExecArgs args{JsonView(run_.args)};
    request.argv = std::move(args.argv);
    if (args.cwd) request.cwd = *args.cwd;
    request.umask = args.umask;
    if (args.input) input = input_file(*args.input);
    if (run_.body->environment) request.environment = &workshop_.parsed(run_.body->environment);
  }

  Engine& engine = workshop_.engine;
  OutputPipes& pipes = pipes_.emplace(
      engine.loop, engine.watchers,
      [this](Stream stream, std::string_view bytes) {
        workshop_.engine.dispatcher.write(run_, stream, bytes);
      },
      [this] { return workshop_.engine.watchers.is_congested(run_.id, *run_.group); });
  request.descriptors = {input ? input.get() : workshop_.nursery.null_device(), pipes.child_end(Stream::out),
                         pipes.child_end(Stream::err), -1, -1};
  tree_.emplace(workshop_.nursery, request, [this] { conclude(); });
  pipes.start();
}

void ProcessJob::conclude() {
  pipes_->drain();
  Attempt& record = run_.record;
  tree_->describe(record.detail());
  tree_->measure(record.detail());
  if (!tree_->succeeded())
    record.fail(record.detail().signal ? Reason::signal : Reason::exit, "it " + tree_->ending());
  std::exchange(on_end_, nullptr)();
}

}  // namespace poold
