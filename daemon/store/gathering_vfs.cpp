#include "daemon/store/gathering_vfs.hpp"

#include <sqlite3.h>

#include <new>
#include <string>

namespace poold {
namespace {

/// The default file system takes less than 128 KiB in one write.
constexpr std::size_t most_gathered = 120U << 10U;

sqlite3_vfs* underlying = nullptr;

/// Lies behind the underlying file, in the memory that SQLite gives for both.
struct Gatherer {
  sqlite3_io_methods methods{};
  const sqlite3_io_methods* real = nullptr;
  std::string bytes;
  sqlite3_int64 offset = 0;

  static std::size_t place() { return (static_cast<std::size_t>(underlying->szOsFile) + 7) / 8 * 8; }
  static void* memory_in(sqlite3_file* file) { return reinterpret_cast<char*>(file) + place(); }
  static Gatherer& of(sqlite3_file* file) { return *static_cast<Gatherer*>(memory_in(file)); }

  int flush(sqlite3_file* file) {
    const int status =
        bytes.empty() ? SQLITE_OK : real->xWrite(file, bytes.data(), static_cast<int>(bytes.size()), offset);
    bytes.clear();
    return status;
  }
};

int gather(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  Gatherer& self = Gatherer::of(file);
  const auto count = static_cast<std::size_t>(size);
  if (offset != self.offset + std::ssize(self.bytes) || self.bytes.size() + count > most_gathered) {
    if (const int status = self.flush(file); status != SQLITE_OK) return status;
  }
  if (self.bytes.empty()) self.offset = offset;
  self.bytes.append(static_cast<const char*>(bytes), count);
  return SQLITE_OK;
}

template <auto Method, class... Arguments>
int after_flush(sqlite3_file* file, Arguments... arguments) {
  Gatherer& self = Gatherer::of(file);
  const int status = self.flush(file);
  return status != SQLITE_OK ? status : (self.real->*Method)(file, arguments...);
}

int close_file(sqlite3_file* file) {
  Gatherer& self = Gatherer::of(file);
  file->pMethods = self.real;
  self.~Gatherer();  // What was never synced belongs to no commit.
  return file->pMethods->xClose(file);
}

int open_gathering(sqlite3_vfs* /*self*/, const char* name, sqlite3_file* file, int flags, int* granted) {
  const int status = underlying->xOpen(underlying, name, file, flags, granted);
  if (status != SQLITE_OK || (flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) return status;
  Gatherer& self = *new (Gatherer::memory_in(file)) Gatherer{*file->pMethods, file->pMethods};
  self.methods.xWrite = gather;
  self.methods.xRead = after_flush<&sqlite3_io_methods::xRead>;
  self.methods.xSync = after_flush<&sqlite3_io_methods::xSync>;
  self.methods.xTruncate = after_flush<&sqlite3_io_methods::xTruncate>;
  self.methods.xFileSize = after_flush<&sqlite3_io_methods::xFileSize>;
  self.methods.xClose = close_file;
  file->pMethods = &self.methods;
  return SQLITE_OK;
}

}  // namespace

const char* gathering_vfs() {
  static sqlite3_vfs system = [] {
    underlying = sqlite3_vfs_find(nullptr);
    sqlite3_vfs made = *underlying;
    made.zName = "poold";
    made.szOsFile = static_cast<int>(Gatherer::place() + sizeof(Gatherer));
    made.xOpen = open_gathering;
    return made;
  }();
  sqlite3_vfs_register(&system, 0);
  return system.zName;
}

}  // namespace poold
