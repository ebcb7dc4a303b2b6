#include "daemon/rpc/socket_file.hpp"

#include <fcntl.h>

#include "common/paths.hpp"
#include "common/unix_socket.hpp"

namespace poold {
namespace {

void clear_the_way(const std::string& path) {
  struct stat found{};
  if (::lstat(path.c_str(), &found) != 0) return;
  if (!S_ISSOCK(found.st_mode)) {
    throw std::runtime_error(
        cat(quote(path), " is there and is not a socket; move it away, or set another socket"));
  }
  if (connect_unix(path))
    throw std::runtime_error(
        cat("another daemon listens on ", quote(path), "; stop it, or set another socket"));
  if (errno != ECONNREFUSED || ::unlink(path.c_str()) != 0)
    throw_errno(cat("cannot replace the socket ", quote(path)));
}

}  // namespace

SocketFile::SocketFile(const Settings& settings) : path_(settings.socket) {
  if (const std::string folder = folder_of(path_); !exists(folder)) {
    make_private_folders(folder);
    if ((settings.socket_mode & 077U) != 0) ::chmod(folder.c_str(), 0755);
  }
  clear_the_way(path_);
  listener_ = bind_unix(path_);
  ::lstat(path_.c_str(), &made_);
  apply(settings);
  if (::listen(listener_.get(), SOMAXCONN) != 0) throw_errno(cat("cannot listen on ", quote(path_)));
}

SocketFile::~SocketFile() {
  if (is_still_ours()) ::unlink(path_.c_str());
}

void SocketFile::apply(const Settings& settings) const {
  if (!is_still_ours()) return;
  if (settings.socket_group && ::lchown(path_.c_str(), static_cast<uid_t>(-1), *settings.socket_group) != 0) {
    throw_errno(cat("cannot give the socket ", quote(path_), " to socket_group"));
  }
  if (::fchmodat(AT_FDCWD, path_.c_str(), settings.socket_mode, AT_SYMLINK_NOFOLLOW) != 0) {
    throw_errno(cat("cannot set the mode of the socket ", quote(path_)));
  }
}

bool SocketFile::is_still_ours() const {
  struct stat found{};
  return ::lstat(path_.c_str(), &found) == 0 && found.st_dev == made_.st_dev && found.st_ino == made_.st_ino;
}

}  // namespace poold
