#pragma once

#include "daemon/shared/publisher.hpp"

namespace poold::jetstream {

/// What is written to the stream as time passes. Every daemon does it; if two do the same at once, the
/// stream makes one of them count.
class Upkeep : Pinned {
 public:
  Upkeep(Engine& engine, const SharedPool& pool, Requests& requests, Follower& follower, const Names& names,
         Index& index, Outbox& outbox, Publisher& publisher);

  void stop();

 private:
  void speak_for_feeders();
  void abort_abandoned_orders();
  void trim();

  Engine& engine_;
  const SharedPool& pool_;
  Requests& requests_;
  Follower& follower_;
  const Names& names_;
  Index& index_;
  Outbox& outbox_;
  Publisher& publisher_;
  Timer feed_timer_;
  Timer trim_timer_;
};

}  // namespace poold::jetstream
