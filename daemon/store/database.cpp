#include "daemon/store/database.hpp"

#include <sqlite3.h>

#include "common/fd.hpp"
#include "daemon/store/gathering_vfs.hpp"

namespace poold {

Query::~Query() {
  if (statement_ == nullptr) return;
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Query::next() {
  const int status = sqlite3_step(statement_);
  database_.check(status);
  return status == SQLITE_ROW;
}

std::int64_t Query::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}
bool Query::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::string_view Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  if (data == nullptr) return "";
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Query::bind(int index, std::int64_t number) {
  database_.check(sqlite3_bind_int64(statement_, index, number));
}

// A null pointer would bind NULL rather than an empty value.
void Query::bind(int index, std::string_view text) {
  database_.check(sqlite3_bind_text64(statement_, index, text.empty() ? "" : text.data(), text.size(),
                                      SQLITE_STATIC, SQLITE_UTF8));
}

void Query::bind(int index, Blob blob) {
  database_.check(sqlite3_bind_blob64(statement_, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                                      blob.bytes.size(), SQLITE_STATIC));
}

Database::Database(const std::string& path) : path_(path) {
  if (sqlite3_open_v2(path.c_str(), &handle_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, gathering_vfs()) !=
      SQLITE_OK) {
    const std::string reason = sqlite3_errmsg(handle_);
    sqlite3_close(handle_);
    throw DatabaseError(cat("cannot open the store ", quote(path), ": ", reason), false);
  }
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close_v2(handle_);
}

void Database::script(const std::string& sql) {
  check(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  std::string reason = sqlite3_errmsg(handle_);
  if (const int code = sqlite3_system_errno(handle_); status == SQLITE_IOERR && code != 0) {
    append_all(reason, " (", errno_text(code), ')');
  }
  if (status == SQLITE_FULL) reason += "; free some space";
  throw DatabaseError(cat("the store ", quote(path_), " failed: ", reason),
                      status == SQLITE_CORRUPT || status == SQLITE_NOTADB);
}

sqlite3_stmt* Database::prepared(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr)
    check(sqlite3_prepare_v3(handle_, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  return statement;
}

void Database::roll_back() {
  // Some failures have rolled it back already.
  if (sqlite3_get_autocommit(handle_) == 0) sqlite3_exec(handle_, "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace poold
