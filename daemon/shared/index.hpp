#pragma once

// Where each of a shared pool's jobs stands. Every daemon reads the same messages in the same order and
// applies the same rules, so all agree on which start won and which result counts, with no word between them.
// A rule may therefore use only the messages and the server's times on them: no config, and no clock.

#include <set>

#include "daemon/shared/link.hpp"
#include "daemon/shared/records.hpp"

namespace poold::jetstream {

/// All that memory holds of most jobs. Args and outcomes stay in the stream.
struct Entry {
  Group* group = nullptr;
  /// The job's message, which JetStream hands to one daemon at a time.
  Sequence ticket{};
  /// The message with its latest end record.
  Sequence last_end{};
  /// When it is due, was queued, started or ended.
  WallTime time;
  std::uint32_t args_bytes = 0;
  /// Its share of the stream.
  std::uint32_t bytes = 0;
  std::uint32_t attempts = 0;
  std::int32_t failures = 0;
  std::uint8_t crashes = 0;
  /// `storing` until its order is committed. Only `scheduled` and `queued` differ between daemons.
  State state = State::storing;
  /// Whether its latest end record is the job's outcome.
  bool has_outcome = false;
  bool cancelling = false;
  bool is_forgotten = false;
  /// Whether it counts among this daemon's `unclaimed_failures`.
  bool is_unclaimed = false;

  explicit operator bool() const { return group != nullptr; }
  [[nodiscard]] bool is_waiting() const { return state == State::scheduled || state == State::queued; }
  [[nodiscard]] bool is_shown() const { return state != State::storing && !is_forgotten; }
  [[nodiscard]] Marks marks() const {
    return {.attempts = attempts, .failures = failures, .crashes = crashes, .cancelling = cancelling};
  }
};

/// The daemon that runs a job.
struct Holder {
  /// The message with its start.
  Sequence claim{};
  /// By the server's clock. No other daemon can end the attempt before this.
  WallTime lease_end;
  std::string host;
  std::optional<double> progress;
  std::string message;
};

/// What a message did, for the daemon that published it.
struct Effect {
  Sequence sequence{};
  /// Of the jobs that it changed.
  std::int64_t count = 0;
  std::vector<Intake::Receipt> receipts;
};

struct TrimPlan {
  /// Empty if nothing can go yet.
  JsonObject record;
  Sequence floor{};
  /// Jobs that wait, and keep more from going until they have been moved to the stream's end.
  std::vector<JobId> in_the_way;
};

/// What the reader knows of a message besides its content.
struct Arrival {
  bool is_job = false;
  /// Watchers and subscribers are told only of news.
  bool is_news = false;
  bool is_own = false;
};

class Index : Pinned {
 public:
  /// For how long one word from a batch's feeder shows it to be there.
  static constexpr Duration feeder_life = std::chrono::seconds{12};

  struct Listener {
    /// A running job is to stop.
    std::function<void(JobId)> on_cancel;
    /// Another daemon has cancelled a batch that a client of this one feeds.
    std::function<void(const Batch&)> on_halt;
  };

  Index(Engine& engine, Pool& pool, Home home, Listener listener);

  // index.cpp: reading it, and the counts.
  Entry* find(JobId id) { return entries_.find(id); }
  IdTable<Entry>& entries() { return entries_; }
  [[nodiscard]] const Holder* holder_of(JobId id) const;
  [[nodiscard]] Home home() const { return home_; }
  [[nodiscard]] JobId id_of(std::int64_t number) const { return id_in(home_, number); }
  [[nodiscard]] std::optional<JobId> key_holder(const std::string& name, WallTime now) const;
  [[nodiscard]] bool holds_key(JobId id, WallTime now) const;
  [[nodiscard]] const SharedPool::ScheduleRun* last_run(const std::string& schedule) const;
  [[nodiscard]] SharedPool::Pause pause() const { return pause_; }
  /// The server's clock is at least this far on. Unlike this machine's, it is the one that gave the times.
  [[nodiscard]] WallTime server_time() const { return now_ + (mono_now() - heard_at_); }
  [[nodiscard]] std::int64_t set_aside() const { return set_aside_; }
  std::optional<Duration> longest_wait();
  [[nodiscard]] bool has_open_orders() const { return !orders_.empty(); }
  /// How many jobs a commit of it would now accept.
  [[nodiscard]] std::size_t size_of_order(const std::string& name) const;
  /// The orders whose submitter seems to have gone. Each is named again only after as long.
  Strings take_abandoned_orders();
  static std::string key_name(Uid owner, std::string_view handler, std::string_view key);
  /// Forgets everything.
  void clear(Sequence origin);

  // index_rules.cpp: what each message does.
  /// `tell_sender` is called before any job that the message added is seen to end.
  void apply(const Delivery& message, Arrival arrival, const std::function<void(Effect)>& tell_sender);

  // index_trimming.cpp: letting the oldest messages go.
  /// It plans nothing for age alone until a job is older than the rules allow by `slack`.
  TrimPlan plan_trim(const RetentionRules& rules, Duration slack, Sequence position);

 private:
  struct Key {
    std::string name;
    Duration after_success{};
  };
  struct Hold {
    JobId id{};
    WallTime until = WallTime::max();
  };
  struct Part {
    JobId id{};
    std::optional<WallTime> due;
    bool is_halted = false;
  };
  struct OpenOrder {
    std::vector<Part> parts;
    MonoTime last_heard;
  };
  using Totals = std::map<Group*, Tally>;
  using Due = std::pair<WallTime, JobId>;

  void set_state(JobId id, Entry& entry, State state);
  void make_wait(JobId id, Entry& entry, std::optional<WallTime> due);
  static void set_unclaimed(Entry& entry, bool is_unclaimed);
  static void add_bytes(Entry& entry, std::size_t bytes);
  void drop(JobId id);
  void replace_totals(Totals totals, const std::vector<JobId>& dropped);
  void pass_time();
  Group& group_of(const std::string& handler, const std::string& batch, Uid owner);

  void apply_job(const JobMessage& job, std::size_t bytes);
  void reissue(const JobMessage& job, std::size_t bytes);
  Entry& insert(JobId id, const JobMessage& job, std::size_t bytes);
  void admit(const Part& part);
  void apply_log(const Fields& message);
  void apply_record(const Fields& record, const Fields& message, std::size_t bytes);
  void start(const Fields& record, const Fields& message, std::size_t bytes);
  void renew(const Fields& record, const Fields& message, std::size_t bytes);
  void end_attempt(const Fields& record, std::size_t bytes);
  void end_job(JobId id, Entry& entry, State state, Attempt outcome);
  void change_jobs(const Fields& record, bool cancel);
  void close_order(const Fields& record, bool commit);
  void change_batch(std::string_view kind, const Fields& record);
  void open_batch(Batch& batch) const;
  void note_feeder(Batch& batch) const;
  void note_void(Sequence message, Sequence cause);
  void set_aside(std::string_view why);

  /// The highest floor that a trim may have, up to that one.
  [[nodiscard]] Sequence allowed_floor(Sequence floor) const;
  std::vector<JobId> jobs_below(Sequence floor);
  template <class Visit>
  void scan_by_ticket(Visit visit);
  JsonObject trim_record(Sequence floor);
  void trim(const Fields& record);

  Engine& engine_;
  Pool& pool_;
  Home home_;
  Listener listener_;
  MessageParser parser_;

  IdTable<Entry> entries_;
  std::unordered_map<JobId, Holder> holders_;
  std::unordered_map<JobId, Key> keys_;
  std::unordered_map<std::string, Hold> holds_;
  ByName<OpenOrder> orders_;
  ByName<SharedPool::ScheduleRun> runs_;
  SharedPool::Pause pause_;
  Sequence pause_set_by_{};
  /// Job messages that did nothing because of an earlier message, with that one. A daemon that read the
  /// first without the second would judge it otherwise, so no trim may part them.
  std::map<Sequence, Sequence> voids_;
  /// Where this daemon began to read, and where one would now.
  Sequence origin_ = Sequence::first;
  Sequence floor_ = Sequence::first;
  /// Whether it has read the trim that set `floor_`.
  bool knows_trim_ = false;
  /// Those of trims that lost a race. None is used again, so a daemon that begins at a floor knows which
  /// record set it.
  std::set<Sequence> spent_floors_;
  /// The outcomes of the jobs that are gone.
  Totals trimmed_;
  Usage finished_;
  std::int64_t set_aside_ = 0;

  /// Of the message that is being applied.
  WallTime now_;
  MonoTime heard_at_ = mono_now();
  Effect effect_;
  bool is_news_ = false;
  bool is_own_ = false;
  /// Its jobs that joined a halted batch.
  std::vector<JobId> halted_;

  Group* last_group_ = nullptr;
  /// No queued job has a lower id.
  JobId first_queued_{};
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
  WallTimer due_timer_;
};

}  // namespace poold::jetstream
