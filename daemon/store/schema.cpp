#include "daemon/store/schema.hpp"

#include <sqlite3.h>

namespace poold {
namespace {

/// "pool" in ASCII.
constexpr std::int64_t application_id = 0x706f6f6c;

/// The format's version is the number of steps applied. A released step is never edited: add another.
/// Times are microseconds since 1970. States are numbered as in core/types.hpp, where 5 is `succeeded`.
constexpr auto migrations = std::to_array<std::string_view>({R"sql(
  CREATE TABLE meta (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE settings (kind INTEGER, name TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;

  CREATE TABLE groups (
    id INTEGER PRIMARY KEY,
    handler TEXT NOT NULL, pool TEXT NOT NULL, batch TEXT NOT NULL, owner INTEGER NOT NULL,
    succeeded INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, cancelled INTEGER NOT NULL DEFAULT 0,
    unclaimed INTEGER NOT NULL DEFAULT 0,  -- stored failures that no submitter waited for
    kept_jobs INTEGER NOT NULL DEFAULT 0, kept_bytes INTEGER NOT NULL DEFAULT 0,
    first_job INTEGER, last_job INTEGER,   -- bounds on the ids of its outcomes
    oldest INTEGER, newest INTEGER         -- bounds on the times of those that age will prune
  );

  -- Jobs first_id to first_id + count - 1. args has a line of JSON for each, empty once it is pruned.
  CREATE TABLE submissions (
    first_id INTEGER PRIMARY KEY, count INTEGER NOT NULL, grp INTEGER NOT NULL, submitted_at INTEGER NOT NULL,
    environment INTEGER, options TEXT NOT NULL, args BLOB NOT NULL
  );
  CREATE INDEX submissions_by_environment ON submissions (environment) WHERE environment IS NOT NULL;
  CREATE TABLE environments (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, variables BLOB NOT NULL);
  CREATE INDEX environments_by_hash ON environments (hash);
  CREATE TABLE dependencies (
    parent INTEGER, submission INTEGER,
    broken INTEGER NOT NULL DEFAULT 0,     -- the parent was pruned without having succeeded
    PRIMARY KEY (parent, submission)
  ) WITHOUT ROWID;

  -- Bit n of a block is job 64 * block + n.
  CREATE TABLE unfinished (block INTEGER PRIMARY KEY, bits INTEGER NOT NULL);
  CREATE TABLE marks (
    job INTEGER PRIMARY KEY, attempts INTEGER NOT NULL, failures INTEGER NOT NULL, crashes INTEGER NOT NULL,
    due INTEGER, priority INTEGER, running INTEGER, cancelling INTEGER NOT NULL
  );

  -- records has a packed attempt (runtime/attempt.cpp) for each job.
  CREATE TABLE outcomes (
    first_id INTEGER PRIMARY KEY, count INTEGER NOT NULL, grp INTEGER NOT NULL, state INTEGER NOT NULL,
    claimed INTEGER NOT NULL, finished_at INTEGER NOT NULL, bytes INTEGER NOT NULL, has_files INTEGER NOT NULL,
    records BLOB NOT NULL
  );
  CREATE INDEX outcomes_by_group ON outcomes (grp, state, finished_at);
  CREATE INDEX outcomes_unsuccessful ON outcomes (first_id) WHERE state != 5;
  CREATE TABLE attempts (
    job INTEGER NOT NULL, number INTEGER NOT NULL, file_bytes INTEGER NOT NULL, record BLOB NOT NULL,
    UNIQUE (job, number)
  );

  CREATE TABLE keys (name BLOB PRIMARY KEY, job INTEGER NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX keys_by_time ON keys (until);
)sql"});

}  // namespace

void open_schema(Database& database, const std::string& path) {
  // The daemon is the only user, so it can skip the shared memory and the locks of each transaction.
  database.script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY");
  const std::int64_t owner = database.value("PRAGMA application_id").value_or(0);
  const std::int64_t version = database.value("PRAGMA user_version").value_or(0);
  const bool is_new = owner == 0 && database.value("SELECT count(*) FROM sqlite_master") == 0;
  if (!is_new && (owner != application_id || version < 1)) {
    throw DatabaseError(cat(quote(path), " is not a poold store"), true);
  }
  if (version > std::ssize(migrations)) {
    throw DatabaseError(
        cat("the store ", quote(path), " has format ", version, ", and this poold reads up to ",
            migrations.size(),
            ". It is left as it is: run the newer poold that wrote it, or use another state_dir"),
        false);
  }

  database.script(
      "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = FAST");
  if (version == std::ssize(migrations)) return;
  database.transaction([&] {
    for (const std::string_view step : std::span(migrations).subspan(static_cast<std::size_t>(version))) {
      database.script(std::string(step));
    }
    database.script(
        cat("PRAGMA application_id = ", application_id, "; PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace poold
