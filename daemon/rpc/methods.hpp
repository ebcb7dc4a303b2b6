#pragma once

#include "daemon/rpc/call.hpp"
#include "proto/fields.hpp"

namespace poold {

/// What only the application can do.
struct Host {
  /// Throws Invalid, and leaves the old config in force.
  std::function<void()> reload;
  /// Whether the program on disk is no longer the one that runs.
  std::function<bool()> is_outdated;
  /// A link for this caller, with their token in it.
  std::function<std::string(const Peer&, const Caller&, bool renew)> dashboard_link;
  /// How a job's processes are kept together.
  std::string_view containment;
};

struct Method {
  /// What it does with the jobs of shared pools, which says how up to date it must be on them.
  enum class Sight : std::uint8_t { none, reads, waits, acts };

  std::string_view name;
  std::vector<std::string_view> params;
  /// The params are valid only until it returns. It may throw Error or Invalid.
  void (*run)(Call& call, const Fields& params, const Host& host);
  Sight sight = Sight::none;
};

/// Runs it now, or once the shared pools that it looks at have been heard from. A refusal fails the call.
void run_method(const Method& method, Call& call, const Fields& params, const Host& host);

/// Any but submit and submit_many. Throws Error `unknown_method`.
const Method& find_method(std::string_view name);

// One table from each file of methods.
std::vector<Method> daemon_methods();
std::vector<Method> event_methods();
std::vector<Method> job_methods();
std::vector<Method> log_methods();
std::vector<Method> status_methods();
std::vector<Method> waiting_methods();

}  // namespace poold
