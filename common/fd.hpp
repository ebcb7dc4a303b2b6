#pragma once

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace poold {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  Fd(const Fd&) = delete;
  ~Fd() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

/// Throws std::system_error for errno, so that the message reads "`what`: reason".
[[noreturn]] void throw_errno(const std::string& what);
std::string errno_text(int code = errno);

/// Takes the result of a call that makes a descriptor, and throws if it failed.
Fd checked_fd(int number, const std::string& what);
/// Opens with close-on-exec. A file that this creates is private.
Fd open_file(const std::string& path, int flags);
Pipe make_pipe();
void set_nonblocking(const Fd& fd);

/// For blocking descriptors. False, with errno set, on failure.
[[nodiscard]] bool write_all(int fd, std::string_view bytes);
/// Reads to the end, or until more than `limit` bytes have come. Empty, with errno set, on failure.
std::optional<std::string> read_all(int fd, std::size_t limit = std::string::npos);
std::optional<std::string> read_file(const std::string& path, std::size_t limit = std::string::npos);

/// Makes a folder and its missing parents, private, and syncs their names to disk.
void make_private_folders(const std::string& path);
void sync_folder(const std::string& path);

/// Opens /dev/null on any of descriptors 0 to 2 that is closed, so that no file takes its place.
void occupy_standard_descriptors();

}  // namespace poold
