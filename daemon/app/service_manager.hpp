#pragma once

#include "daemon/runtime/watchers.hpp"

namespace poold {

struct Engine;

/// The listening socket that systemd passed, if it did.
Fd activated_socket();

/// Keeps systemd told: readiness, a status line and the watchdog. Without systemd it does nothing.
class ServiceManager final : public Watcher {
 public:
  explicit ServiceManager(Engine& engine);

  static void tell(const std::string& state);

  void on_turn() override;
  void on_stop(const Error& /*error*/) override {}

 private:
  void report();
  void feed_watchdog();

  Engine& engine_;
  Duration watchdog_interval_{};
  Timer report_timer_;
  Timer watchdog_timer_;
};

}  // namespace poold
