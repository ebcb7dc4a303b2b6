#pragma once

// What top shows, as text.

#include "client/poolctl/top/screen.hpp"
#include "proto/json_view.hpp"

namespace poold::ctl {

/// The daemon's latest replies.
struct Snapshot {
  std::string status;
  std::string stats;
  std::string running;
  std::string failed;
};

/// A row that can be chosen: a pool, or a job in one.
struct Choice {
  std::string pool;
  /// As JSON. Empty for a pool.
  std::string id;
  std::string handler;

  bool operator==(const Choice&) const = default;
};

struct View {
  std::string text;
  /// From top to bottom.
  std::vector<Choice> choices;
};

View overview_of(const Snapshot& snapshot, const Choice& chosen, Screen::Size size);
/// `output` is the end of each stream.
std::string details_of(JsonView job, const std::array<std::string, 2>& output, Screen::Size size);

}  // namespace poold::ctl
