#include "daemon/http/passes.hpp"

#include "common/random.hpp"

namespace poold {
namespace {

/// Takes the same time wherever they differ.
bool is_same_secret(std::string_view one, std::string_view other) {
  if (one.size() != other.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < one.size(); ++i) difference |= one[i] ^ other[i];
  return difference == 0;
}

}  // namespace

std::string Passes::issue(const Peer& peer, bool renew) {
  const std::scoped_lock lock(mutex_);
  Pass& pass = passes_[peer.uid];
  // With other groups, the same user may have other rights, which a link that is out must not gain.
  if (renew || pass.token.empty() || pass.peer != peer) pass = {random_hex(24), peer};
  return pass.token;
}

std::optional<Peer> Passes::holder_of(std::string_view token) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [uid, pass] : passes_) {
    if (!token.empty() && is_same_secret(pass.token, token)) return pass.peer;
  }
  return std::nullopt;
}

}  // namespace poold
