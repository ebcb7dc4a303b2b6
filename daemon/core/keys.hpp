#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "daemon/core/catalog.hpp"

namespace poold {

/// Which job holds each key. A key belongs to one handler and one user.
class Keys {
 public:
  /// What a key is known by, here and in the store.
  static std::string full_name(const Spec& spec) {
    return cat(spec.group->key.owner, '/', spec.group->key.handler, '/', spec.options.key);
  }

  std::optional<JobId> holder(const std::string& name, WallTime now) {
    while (!expiries_.empty() && expiries_.begin()->first <= now) {
      release(expiries_.begin()->second.first, expiries_.begin()->second.second);
      expiries_.erase(expiries_.begin());
    }
    const auto found = holders_.find(name);
    return found == holders_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Does nothing if another job holds it.
  void claim(const std::string& name, JobId id) { holders_.try_emplace(name, id); }

  void release(const std::string& name, JobId id) {
    const auto found = holders_.find(name);
    if (found != holders_.end() && found->second == id) holders_.erase(found);
  }

  void release_at(const std::string& name, JobId id, WallTime time) { expiries_.insert({time, {name, id}}); }

 private:
  std::unordered_map<std::string, JobId> holders_;
  std::multimap<WallTime, std::pair<std::string, JobId>> expiries_;
};

}  // namespace poold
