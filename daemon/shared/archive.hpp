#pragma once

#include "daemon/shared/follower.hpp"
#include "daemon/shared/index.hpp"

namespace poold::jetstream {

/// Fetches from the stream what the index does not hold.
class Archive : Pinned {
 public:
  /// A message that has been trimmed is left out.
  using Messages = std::unordered_map<Sequence, Delivery>;

  Archive(Loop& loop, Requests& requests, const Follower& follower, const Names& names, Index& index)
      : loop_(loop), requests_(requests), follower_(follower), names_(names), index_(index) {}

  void fetch(std::vector<Sequence> wanted, Then<Messages> then);
  /// As in SharedPool.
  void read(const std::vector<JobId>& ids, Then<JobPage> then);
  MessageParser& parser() { return parser_; }

 private:
  struct Fetch;
  struct Reading;

  Loop& loop_;
  Requests& requests_;
  const Follower& follower_;
  const Names& names_;
  Index& index_;
  MessageParser parser_;
};

}  // namespace poold::jetstream
