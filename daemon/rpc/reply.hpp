#pragma once

#include <memory>
#include <string>

namespace poold {

/// Collects the replies to a JSON-RPC batch, which go out as one array.
struct Bundle {
  std::string text;
  std::size_t awaited = 0;
};

/// Where the reply to one request goes.
struct ReplyTo {
  /// The request's id as it was written. Empty for a notification.
  std::string id;
  std::shared_ptr<Bundle> bundle;
};

}  // namespace poold
