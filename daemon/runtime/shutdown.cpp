#include "daemon/runtime/shutdown.hpp"

#include "daemon/runtime/engine.hpp"

namespace poold {
namespace {

/// Whoever sends signals is likely to send KILL soon.
constexpr Duration grace_after_signal = std::chrono::seconds{4};
/// For a killed process to be reaped, or a warm worker to be ended.
constexpr Duration margin = std::chrono::seconds{4};

}  // namespace

Shutdown::Shutdown(Engine& engine)
    : engine_(engine),
      timeout_(engine.loop, [this] { hurry(StopMode::now); }),
      last_chance_(engine.loop, [this] { give_up(); }) {}

void Shutdown::request(StopMode mode, std::optional<Duration> timeout) {
  if (timeout) timeout_.no_later_than(mono_now() + *timeout);
  if (!mode_ || mode > *mode_) hurry(mode);
}

void Shutdown::signal() {
  if (std::exchange(signalled_, true) || mode_ == StopMode::now) {
    hurry(StopMode::now);
  } else {
    request(engine_.settings->on_term, engine_.settings->stop_timeout);
  }
}

void Shutdown::hurry(StopMode mode) {
  if (closing_) return;
  for (const Callback& callback : std::exchange(at_beginning_, {})) callback();
  if (std::exchange(mode_, mode) != mode) {
    log::info("stopping in mode ", stop_mode_names[raw(mode)], ", with ",
              counted(engine_.scheduler.running(), "job"), " running");
  }
  engine_.scheduler.set_mode(mode == StopMode::wait ? Mode::ignore_pauses : Mode::no_starts);
  if (mode == StopMode::now) {
    engine_.dispatcher.interrupt_all(signalled_ ? std::optional(grace_after_signal) : std::nullopt);
    last_chance_.no_later_than(mono_now() + engine_.dispatcher.longest_grace() + margin);
  }
  engine_.dispatcher.wake();
}

void Shutdown::check() {
  if (!mode_ || closing_) return;
  Scheduler& scheduler = engine_.scheduler;
  if (engine_.disk.failure()) engine_.dispatcher.take_back_unstarted();
  if (mode_ == StopMode::wait && !scheduler.has_run_dry()) return;
  if (scheduler.running() > 0) return;
  if (!std::exchange(dismissed_, true)) {
    mode_ = std::max(*mode_, StopMode::finish);
    scheduler.dismiss_all();
    engine_.dispatcher.wake();
  }
  if (scheduler.workers() == 0) close();
}

void Shutdown::give_up() {
  if (closing_) return;
  report_.abandoned = true;
  engine_.dispatcher.abandon_all();
  close();
}

void Shutdown::close() {
  closing_ = true;
  engine_.shared.close([this] { close_stores(); });
}

void Shutdown::close_stores() {
  engine_.intake.return_unused_ids();
  // Twice, since admitting the jobs of one commit can end some of them.
  engine_.when_all_tried([this](const Error*) {
    engine_.when_all_tried([this](const Error* failure) {
      if (failure != nullptr) report_.failure = *failure;
      for (const auto& [name, pool] : engine_.catalog().pools()) report_.left += pool.tally.unfinished();
      if (report_.left > 0) log::warn("stopping with ", counted(report_.left, "unfinished job"));
      engine_.watchers.turn();
      engine_.memory.close([this] {
        engine_.disk.close([this] {
          engine_.watchers.stop(
              {ErrorKind::stopping,
               "the daemon stopped before the work had ended; it goes on at the next start"});
          for (const auto& observer : std::exchange(observers_, {})) observer(report_);
        });
      });
    });
  });
}

std::string_view Shutdown::state() const {
  if (!mode_) return "running";
  return mode_ == StopMode::wait ? "draining" : "stopping";
}

}  // namespace poold
