#pragma once

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/settings.hpp"
#include "proto/error.hpp"

namespace poold {

enum class Role : std::uint8_t {
  /// May submit to registered handlers, read the status, and see and control their own jobs.
  user,
  /// In `admin_group`: may do all but exec.
  admin,
  /// The daemon's own user, or root.
  owner,
};

/// Who is at the other end of a connection, as the kernel says.
struct Peer {
  uid_t uid = 0;
  std::vector<gid_t> groups;

  bool operator==(const Peer&) const = default;
};

struct Caller {
  Uid uid{};
  Role role = Role::user;

  [[nodiscard]] bool is_admin() const { return role >= Role::admin; }
  [[nodiscard]] bool may_see(const Group& group) const { return is_admin() || group.key.owner == uid; }
  [[nodiscard]] bool may_run(const Group& group) const {
    return may_see(group) && (role == Role::owner || group.key.handler != exec_handler);
  }

  void require_admin(std::string_view deed) const {
    if (is_admin()) return;
    throw Error(ErrorKind::forbidden,
                cat("only the daemon's user, root and members of admin_group may ", deed));
  }

  void require_sight(JobId id, const Group& group) const {
    if (!may_see(group)) throw Error(ErrorKind::forbidden, cat("job ", id, " is another user's"));
  }
};

inline Error unknown_job(JobId id) {
  return {ErrorKind::unknown_job,
          cat("there is no job ", id, ": it was never submitted, or has been pruned")};
}

}  // namespace poold
