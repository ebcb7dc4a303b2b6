#pragma once

#include <deque>

#include "daemon/core/catalog.hpp"
#include "daemon/runtime/access.hpp"
#include "daemon/runtime/loop.hpp"
#include "proto/fields.hpp"

namespace poold {

struct Engine;

/// All of a request for a job but its args, checked against the config and the caller's rights.
struct Terms : Pinned {
  /// Throws Error or Invalid.
  Terms(Engine& engine, const Caller& caller, const Fields& fields, bool force_durable = false);

  ~Terms();

  Catalog& catalog;
  SettingsRef settings;
  const HandlerSettings* handler = nullptr;
  SpecRef spec;
  std::string options_text;
  std::optional<std::int64_t> max_failures;
};

/// Throws Error `forbidden` for an option above one that the handler's config spells out.
void check_ceilings(const PolicyOverrides& asked, const PolicyOverrides& allowed);

/// Throws Invalid, naming the first thing that cannot be honoured across machines.
void check_shareable(std::string_view handler, const JobOptions& options);

/// The members that Terms reads.
inline constexpr auto term_names = std::to_array<std::string_view>(
    {"handler", "pool", "timeout", "kill_grace", "retries", "backoff", "max_backoff", "on_interrupt",
     "priority", "delay", "at", "after", "key", "key_for", "serial", "batch", "label", "max_failures"});

/// Jobs to be accepted together or not at all. It points into the request and at the Terms.
class Order {
 public:
  struct Item {
    const Terms* terms = nullptr;
    std::string_view args;
    const std::shared_ptr<const std::string>* environment = nullptr;
  };

  /// Checks the args. For exec, `common` gives the members that they leave out. Throws Error or Invalid.
  void add(const Terms& terms, JsonView args, JsonView common = {});
  void clear();

  [[nodiscard]] const std::vector<Item>& items() const { return items_; }
  [[nodiscard]] bool has_parents() const { return has_parents_; }
  /// The shared pool that its jobs are for, if they are. Throws Invalid if only some are.
  [[nodiscard]] Pool* shared_pool() const;
  /// The jobs that any of them is to follow.
  [[nodiscard]] std::vector<JobId> parents() const;

  /// Whether an error should say which item it is about.
  bool is_list = false;

 private:
  void add_exec(Item& item, JsonView args, JsonView common);

  std::vector<Item> items_;
  bool has_parents_ = false;
  std::deque<std::string> rewritten_args_;
  std::deque<std::shared_ptr<const std::string>> environments_;
  /// The last `common`, taken apart, since its environment is long.
  JsonView common_;
  std::vector<JsonView::Member> common_members_;
  JsonView last_env_;
};

}  // namespace poold
