#include "tests/support/faulty_disk.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace {

struct Control {
  /// Writes and syncs so far, and the range of those that fail.
  std::atomic<std::int64_t> operations;
  std::atomic<std::int64_t> first_to_fail;
  std::atomic<std::int64_t> last_to_fail;
  std::atomic<std::int64_t> skip_syncs;
};

Control* control = nullptr;
sqlite3_vfs* real_system = nullptr;
const sqlite3_io_methods* real_database = nullptr;
const sqlite3_io_methods* real_log = nullptr;

bool fails() {
  const std::int64_t number = ++control->operations;
  return number >= control->first_to_fail && number <= control->last_to_fail;
}

template <const sqlite3_io_methods*& Real>
void intercept(sqlite3_file* file) {
  static sqlite3_io_methods methods;
  Real = file->pMethods;
  methods = *Real;
  methods.xWrite = [](sqlite3_file* same, const void* bytes, int size, sqlite3_int64 offset) {
    return fails() ? SQLITE_IOERR_WRITE : Real->xWrite(same, bytes, size, offset);
  };
  methods.xSync = [](sqlite3_file* same, int flags) {
    if (fails()) return SQLITE_IOERR_FSYNC;
    return control->skip_syncs != 0 ? SQLITE_OK : Real->xSync(same, flags);
  };
  file->pMethods = &methods;
}

int open_file(sqlite3_vfs* /*system*/, const char* name, sqlite3_file* file, int flags, int* granted) {
  const int status = real_system->xOpen(real_system, name, file, flags, granted);
  if (status == SQLITE_OK && (flags & SQLITE_OPEN_MAIN_DB) != 0) intercept<real_database>(file);
  if (status == SQLITE_OK && (flags & SQLITE_OPEN_WAL) != 0) intercept<real_log>(file);
  return status;
}

}  // namespace

void install_faulty_disk(const char* path) {
  const int fd = ::open(path, O_RDWR | O_CLOEXEC);
  void* memory = ::mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) std::abort();
  ::close(fd);
  control = static_cast<Control*>(memory);
  real_system = sqlite3_vfs_find(nullptr);
  static sqlite3_vfs faulty = *real_system;
  faulty.zName = "faulty";
  faulty.xOpen = open_file;
  sqlite3_vfs_register(&faulty, 1);
}
