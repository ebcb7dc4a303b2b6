#include "daemon/app/state_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/text.hpp"

namespace poold {
namespace {

/// Whoever can write the store can have the daemon run anything.
void check_trust(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  struct stat entry{};
  if (::lstat(path.c_str(), &entry) != 0) throw_errno(cat("cannot use the state directory ", quote(path)));
  if (S_ISLNK(entry.st_mode) && entry.st_uid != 0 && entry.st_uid != ::geteuid()) {
    throw std::runtime_error(
        cat("the state directory ", quote(path), " is a link that another user made; name the real folder"));
  }
  if (::stat(path.c_str(), &entry) == 0 && entry.st_uid != 0 && entry.st_uid != ::geteuid()) {
    throw std::runtime_error(cat("the state directory ", quote(path), " belongs to user ", entry.st_uid,
                                 "; run poold as that user, or set another state_dir"));
  }
}

}  // namespace

Fd lock_state_dir(const std::string& path) {
  make_private_folders(path);
  check_trust(path);
  const std::string name = path + "/lock";
  Fd lock = checked_fd(::open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600),
                       cat("cannot write to the state directory ", quote(path)));
  struct stat status{};
  if (::fstat(lock.get(), &status) != 0 || status.st_uid != ::geteuid()) {
    throw std::runtime_error(cat("the state directory ", quote(path), " holds the jobs of user ",
                                 status.st_uid, "; run poold as that user, or set another state_dir"));
  }
  // Not flock: a child that is between its birth and its program would hold that after the daemon's death.
  struct flock whole{};
  whole.l_type = F_WRLCK;
  if (::fcntl(lock.get(), F_SETLK, &whole) == 0) return lock;
  if (errno != EAGAIN && errno != EACCES) throw_errno(cat("cannot lock ", quote(name)));
  ::fcntl(lock.get(), F_GETLK, &whole);
  throw std::runtime_error(cat("another daemon (pid ", whole.l_pid, ") uses the state directory ",
                               quote(path), "; stop it, or set another state_dir"));
}

}  // namespace poold
