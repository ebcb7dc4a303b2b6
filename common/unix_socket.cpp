#include "common/unix_socket.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/paths.hpp"
#include "common/text.hpp"

namespace poold {
namespace {

template <class Call>
bool with_address(const Fd& socket, std::string path, Call call) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  Fd folder;
  if (path.size() >= sizeof address.sun_path) {
    folder = Fd(::open(folder_of(path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return false;
    path = cat("/proc/self/fd/", folder.get(), '/', path.substr(path.rfind('/') + 1));
  }
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return false;
  }
  path.copy(&address.sun_path[0], path.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Fd new_socket() {
  return checked_fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket");
}

}  // namespace

Fd connect_unix(const std::string& path) {
  Fd socket = new_socket();
  return with_address(socket, path, ::connect) ? std::move(socket) : Fd();
}

Fd bind_unix(const std::string& path) {
  Fd socket = new_socket();
  ::fchmod(socket.get(), 0600);  // Linux gives the file this mode, so it is never open to others.
  if (!with_address(socket, path, ::bind)) throw_errno(cat("cannot create the socket ", quote(path)));
  return socket;
}

ucred peer_of(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw_errno("cannot tell who is at the other end of the socket");
  }
  return peer;
}

}  // namespace poold
