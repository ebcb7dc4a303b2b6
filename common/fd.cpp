#include "common/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "common/paths.hpp"
#include "common/text.hpp"

namespace poold {

void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

Fd checked_fd(int number, const std::string& what) {
  if (number < 0) throw_errno(what);
  return Fd(number);
}

Fd open_file(const std::string& path, int flags) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, 0600);
  if (number < 0) throw_errno(cat("cannot open ", quote(path)));
  return Fd(number);
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(const Fd& fd) {
  ::fcntl(fd.get(), F_SETFL, O_NONBLOCK);
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // An inherited descriptor may be non-blocking.
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::optional<std::string> read_all(int fd, std::size_t limit) {
  std::string bytes;
  std::array<char, 16384> piece;  // NOLINT(*-member-init): filled by read
  while (bytes.size() <= limit) {
    const ssize_t count = ::read(fd, piece.data(), piece.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) bytes.append(piece.data(), static_cast<std::size_t>(count));
  }
  return bytes;
}

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_all(file.get(), limit) : std::nullopt;
}

void make_private_folders(const std::string& path) {
  if (exists(path)) return;
  const std::string parent = folder_of(path);
  if (parent != path) make_private_folders(parent);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno(cat("cannot create ", quote(path)));
  sync_folder(parent);
}

void sync_folder(const std::string& path) {
  const Fd folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
}

void occupy_standard_descriptors() {
  for (int number = 0; number < 3; ++number) {
    if (::fcntl(number, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);  // NOLINT(*-cloexec-open): for children too
  }
}

}  // namespace poold
