#pragma once

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/changes.hpp"
#include "daemon/runtime/ledger.hpp"
#include "daemon/runtime/output.hpp"
#include "daemon/runtime/settings.hpp"

namespace poold {

enum class StopCause : std::uint8_t { none, interrupt, lost_lease, timeout, cancel };

/// An attempt under way. The dispatcher owns and recycles it; a Runner fills in `record`.
struct Run {
  JobId id{};
  Worker* worker = nullptr;
  Group* group = nullptr;
  SettingsRef settings;
  const HandlerSettings* handler = nullptr;
  SubmissionRef body;
  std::string_view args;
  /// Only if there is a timeout, which is otherwise zero.
  MonoTime deadline;
  Duration timeout{};
  Duration kill_grace{};

  Attempt record;
  /// False for a failure that the handler says a retry will not mend.
  bool may_retry = true;
  /// Its handler is known never to have seen it.
  bool is_unstarted = false;
  StopCause stop = StopCause::none;

  /// committing -> running -> closing, of which the first and last are skipped where nothing must be synced.
  enum class Stage : std::uint8_t { free, committing, running, closing };
  Stage stage = Stage::free;
  std::uint32_t uses = 0;
  Ledger::Entry* ledger = nullptr;
  std::unique_ptr<Output> output;
  std::unique_ptr<Timer> timeout_timer;
  std::unique_ptr<Timer> output_timer;
};

/// What runs a worker's jobs. It reports to the Dispatcher: `ready` once, `finish` for each run, and `gone`
/// last, after `retire` or a failed start.
class Runner : public Worker::Body {
 public:
  virtual void launch() = 0;
  virtual void start(Run& run) = 0;
  /// Asks the run to end, and forces it after its `kill_grace`. May come again with a shorter one.
  virtual void stop(Run& run) = 0;
  virtual void retire() = 0;
};

}  // namespace poold
