#pragma once

#include "daemon/runtime/result.hpp"
#include "daemon/shared/requests.hpp"

namespace poold::jetstream {

/// What the stream holds.
struct Extent {
  Sequence first = Sequence::first;
  Sequence last{};
};

/// Asks the stream's leader.
void find_extent(Requests& requests, const Names& names, const Then<Extent>& then);
/// The same, after it has made the stream and its consumer if they are missing.
void provision(Requests& requests, const Names& names, const SharedSettings& settings,
               const Then<Extent>& then);

}  // namespace poold::jetstream
