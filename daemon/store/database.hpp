#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "common/text.hpp"
#include "common/time.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace poold {

class DatabaseError : public std::runtime_error {
 public:
  DatabaseError(const std::string& message, bool damaged) : std::runtime_error(message), damaged_(damaged) {}
  [[nodiscard]] bool is_damage() const { return damaged_; }

 private:
  bool damaged_;
};

struct Blob {
  std::string_view bytes;
};

class Database;

/// One run of a prepared statement. What is bound, and what is read, is valid only while it lasts.
class Query {
 public:
  Query(Database& database, sqlite3_stmt* statement) : database_(database), statement_(statement) {}
  Query(Query&& other) noexcept
      : database_(other.database_), statement_(std::exchange(other.statement_, nullptr)) {}
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  Query& operator=(Query&&) = delete;
  ~Query();

  /// Moves to the next row, if there is one.
  bool next();

  template <class Value = std::int64_t>
  [[nodiscard]] Value get(int column) const {
    if constexpr (std::is_same_v<Value, WallTime>) {
      return WallTime{Duration{integer(column)}};
    } else {
      return static_cast<Value>(integer(column));
    }
  }
  template <class Value = std::int64_t>
  [[nodiscard]] std::optional<Value> maybe(int column) const {
    return is_null(column) ? std::nullopt : std::optional(get<Value>(column));
  }
  [[nodiscard]] std::string_view bytes(int column) const;

  void bind(int index, std::int64_t number);
  void bind(int index, std::string_view text);
  void bind(int index, Blob blob);
  void bind(int index, WallTime time) { bind(index, std::int64_t{time.time_since_epoch().count()}); }
  template <class Number>
    requires std::is_enum_v<Number> || std::is_integral_v<Number>
  void bind(int index, Number number) {
    bind(index, static_cast<std::int64_t>(number));
  }
  template <class Value>
  void bind(int index, const std::optional<Value>& value) {
    if (value) bind(index, *value);
  }

 private:
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] bool is_null(int column) const;

  Database& database_;
  sqlite3_stmt* statement_;
};

/// A connection to SQLite. Every failure throws DatabaseError.
class Database {
 public:
  explicit Database(const std::string& path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  /// `sql` must be a literal, whose address names the cached statement.
  template <class... Values>
  Query query(const char* sql, const Values&... values) {
    Query bound(*this, prepared(sql));
    [[maybe_unused]] int index = 0;
    (bound.bind(++index, values), ...);
    return bound;
  }

  template <class... Values>
  void run(const char* sql, const Values&... values) {
    query(sql, values...).next();
  }

  /// The first column of the first row, unless there is none or it is null.
  template <class Value = std::int64_t, class... Values>
  std::optional<Value> value(const char* sql, const Values&... values) {
    Query row = query(sql, values...);
    return row.next() ? row.maybe<Value>(0) : std::nullopt;
  }

  void script(const std::string& sql);

  template <class Work>
  void transaction(Work work) {
    try {
      run("BEGIN IMMEDIATE");
      work();
      run("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  [[nodiscard]] sqlite3* handle() const { return handle_; }
  void check(int status) const;

 private:
  sqlite3_stmt* prepared(const char* sql);
  void roll_back();

  std::string path_;
  sqlite3* handle_ = nullptr;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace poold
