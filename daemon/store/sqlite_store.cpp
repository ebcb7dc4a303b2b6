#include "daemon/store/sqlite_store.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "common/fd.hpp"
#include "daemon/store/pruner.hpp"
#include "daemon/store/reading.hpp"
#include "daemon/store/schema.hpp"
#include "daemon/store/writing.hpp"

namespace poold {
namespace {

constexpr int pages_per_checkpoint = 1000;
constexpr Duration batch_totals_stay = std::chrono::days{90};

off_t size_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(const std::string& path) : database_(path) {
    // Closing would fold the log into the file, and a store that is refused must stay as it was.
    checkpoint_on_close(false);
    with_advice([&] { open_schema(database_, path); });
    sqlite3_wal_hook(database_.handle(), &SqliteStore::note_log_size, this);
  }

  SqliteStore(const SqliteStore&) = delete;
  SqliteStore& operator=(const SqliteStore&) = delete;
  ~SqliteStore() override { end_backup(); }

  Snapshot load(WallTime now) override {
    Snapshot snapshot;
    with_advice([&] {
      const WallTime long_ago = now - batch_totals_stay;
      if (database_.value("SELECT 1 FROM groups WHERE batch != '' AND kept_jobs = 0  AND newest < ?",
                          long_ago)) {
        try {
          database_.transaction([&] { Pruner::fold_old_batches(database_, long_ago); });
        } catch (const DatabaseError& failure) {  // A full disk is no reason not to start.
          if (failure.is_damage()) throw;
        }
      }
      snapshot = reading::load(database_, now);
      Query totals = database_.query("SELECT total(kept_jobs), total(kept_bytes) FROM groups");
      if (totals.next()) usage_ = {totals.get(0), totals.get(1)};
    });
    return snapshot;
  }

  void each_unfinished(const std::function<void(const Unfinished&)>& visit) override {
    with_advice([&] { reading::each_unfinished(database_, visit); });
    checkpoint_on_close(true);
  }

  Usage commit(const Changes& changes) override {
    Usage change;
    write([&] { change = write_changes(database_, changes); });
    written_since_pruning_ += change.bytes;
    return add_usage(change);
  }

  [[nodiscard]] bool wants_tidying() const override { return log_pages_ >= pages_per_checkpoint; }

  void tidy() override {
    if (!wants_tidying()) return;
    // If this fails, the log still holds everything, and the next commit tries again.
    if (sqlite3_wal_checkpoint_v2(database_.handle(), nullptr, SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr) ==
        SQLITE_OK)
      log_pages_ = 0;
  }

  std::vector<SubmissionRef> bodies(std::span<const JobId> ids, Bytes budget) override {
    return reading::bodies(database_, ids, budget);
  }

  std::vector<Standing> standings(std::span<const JobId> ids) override {
    return reading::standings(database_, ids);
  }

  std::vector<StoredJob> read(std::span<const JobId>& ids, Bytes budget) override {
    return reading::read(database_, ids, budget);
  }

  Page scan(const Selection& selection, JobId from, bool downward, std::size_t limit) override {
    return reading::scan(database_, selection, from, downward, limit);
  }

  std::vector<Reopened> reopen(std::span<const JobId> ids, const Selection& allowed) override {
    std::vector<Reopened> reopened;
    Usage change;
    write([&] { change = reopen_jobs(database_, ids, allowed, reopened); });
    add_usage(change);
    tidy();
    return reopened;
  }

  Pruned prune(const Selection& selection, WallTime finished_before) override {
    return prune_slice([&](Pruner& pruner) { pruner.prune(selection, finished_before); });
  }

  Pruned retain(const RetentionRules& rules) override {
    return prune_slice([&](Pruner& pruner) { pruner.retain(rules); });
  }

  bool back_up(const std::string& path) override {
    if (copy_ && path != copy_path_) throw Invalid("another backup is under way; try again when it is done");
    try {
      if (!copy_) {
        copy_path_ = path;
        copy_ = std::make_unique<Database>(path);
        copy_->script("PRAGMA journal_mode = OFF; PRAGMA synchronous = FULL");
        backup_ = sqlite3_backup_init(copy_->handle(), "main", database_.handle(), "main");
        if (backup_ == nullptr) copy_->check(sqlite3_errcode(copy_->handle()));
      }
      // Commits between the steps reach the copy too, since they come through the same connection.
      if (sqlite3_backup_step(backup_, 512) == SQLITE_OK) return false;
      const bool whole = sqlite3_backup_remaining(backup_) == 0;
      copy_->check(sqlite3_backup_finish(std::exchange(backup_, nullptr)));
      if (!whole) throw DatabaseError(cat(quote(path), " is in use by another program"), false);
    } catch (...) {
      end_backup();
      throw;
    }
    end_backup();
    return true;
  }

 private:
  static int note_log_size(void* self, sqlite3* /*handle*/, const char* /*name*/, int pages) {
    static_cast<SqliteStore*>(self)->log_pages_ = pages;
    return SQLITE_OK;
  }

  void checkpoint_on_close(bool on) {
    sqlite3_db_config(database_.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, on ? 0 : 1, nullptr);
  }

  template <class Work>
  static void with_advice(Work work) {
    try {
      work();
    } catch (const DatabaseError& failure) {
      if (!failure.is_damage()) throw;
      throw DatabaseError(cat(failure.what(),
                              ". It is left as it is: put a backup in its place, or move the state directory "
                              "aside to start afresh"),
                          true);
    }
  }

  template <class Work>
  void write(Work work) {
    try {
      database_.transaction([&] {
        if (in_doubt_) count_failure();  // So that even an empty commit shows whether writing works.
        work();
      });
      in_doubt_ = false;
    } catch (const DatabaseError&) {
      // A commit whose sync failed may still be whole in the log, where a restart would find it and run jobs
      // that were refused. The next commit goes in the same place, so make one before anybody is told.
      in_doubt_ = true;
      try {
        database_.transaction([&] { count_failure(); });
      } catch (const DatabaseError&) {  // NOLINT(bugprone-empty-catch)
        // The first failure is the one to report.
      }
      throw;
    }
  }

  void count_failure() {
    database_.run(
        "INSERT INTO meta VALUES ('failed_commits', 1) ON CONFLICT (name) DO UPDATE SET value = value + 1");
  }

  template <class Work>
  Pruned prune_slice(Work work) {
    // Pruning must be able to outrun the writers.
    Pruner pruner(database_, usage_,
                  2 * mib + std::min(2 * std::exchange(written_since_pruning_, 0), 64 * mib));
    Pruned pruned;
    write([&] {
      work(pruner);
      pruned = pruner.finish();
    });
    usage_ = pruned.left;
    tidy();
    return pruned;
  }

  Usage add_usage(Usage change) { return usage_ = {usage_.jobs + change.jobs, usage_.bytes + change.bytes}; }

  void end_backup() {
    sqlite3_backup_finish(std::exchange(backup_, nullptr));
    copy_.reset();
  }

  Database database_;
  Usage usage_;
  Bytes written_since_pruning_ = 0;
  int log_pages_ = 0;
  bool in_doubt_ = false;
  std::string copy_path_;
  std::unique_ptr<Database> copy_;
  sqlite3_backup* backup_ = nullptr;
};

}  // namespace

std::unique_ptr<Store> open_disk_store(const std::string& path) {
  // SQLite would take this for a new store, and delete the log.
  if (size_of(path) == 0 && size_of(path + "-wal") > 0) {
    throw DatabaseError(cat("the store ", quote(path),
                            " is missing or empty, yet its log is there. Put the store back, or move the log "
                            "aside to start afresh"),
                        true);
  }
  open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW);  // Private whatever the umask, and its log takes after it.
  return std::make_unique<SqliteStore>(path);
}

std::unique_ptr<Store> open_memory_store() {
  return std::make_unique<SqliteStore>(":memory:");
}

}  // namespace poold
