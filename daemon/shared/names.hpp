#pragma once

#include "common/text.hpp"

namespace poold::jetstream {

/// A message's place in the stream. A job's number is that of the message that submitted it.
enum class Sequence : std::int64_t { none, first };  // NOLINT(performance-enum-size): it is a number

constexpr Sequence after(Sequence sequence) {
  return Sequence{raw(sequence) + 1};
}

/// What one pool is called on the server.
struct Names {
  explicit Names(std::string pool_name)
      : pool(std::move(pool_name)),
        stream("poold_" + pool),
        jobs(cat("poold.", pool, ".job")),
        log(cat("poold.", pool, ".log")) {}

  std::string pool;
  std::string stream;
  /// The subject of the messages that are handed out to daemons with free workers.
  std::string jobs;
  /// The subject of the records of what became of them.
  std::string log;
  std::string consumer = "workers";
};

}  // namespace poold::jetstream
