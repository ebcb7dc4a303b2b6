#pragma once

#include "daemon/rpc/reply.hpp"
#include "daemon/runtime/access.hpp"
#include "daemon/runtime/result.hpp"
#include "daemon/runtime/watchers.hpp"
#include "proto/json_writer.hpp"

namespace poold {

struct Engine;
class Connection;

/// A request that is being answered. Until it is answered or steps aside, its connection reads no further.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Engine& runtime, Caller from, const std::shared_ptr<Connection>& connection, ReplyTo to)
      : engine(runtime), caller(from), connection_(connection), to_(std::move(to)) {}

  /// Only the first answer or failure counts.
  void answer(std::string_view result);
  void answer(const JsonObject& result) { answer(result.text()); }
  void fail(const Error& error);
  /// Answers once what this call changed is stored, or fails if it cannot be.
  void answer_when_stored(const JsonObject& result);
  /// Answers once the outcomes so far are stored, or it is clear that they cannot be for now.
  void answer_when_tried(const JsonObject& result);
  /// Answers once the outcomes so far are stored, however long that takes.
  void answer_when_saved(std::string result);

  /// For a call that waits: it has taken effect, and those behind it may go on.
  void step_aside();
  /// The watcher lives until the call is answered or its client leaves.
  template <class Kind, class... Arguments>
  Kind& watch(Arguments&&... arguments) {
    auto watcher = std::make_unique<Kind>(*this, std::forward<Arguments>(arguments)...);
    Kind& kept = *watcher;
    watcher_ = std::move(watcher);
    return kept;
  }
  void drop_watcher() { watcher_.reset(); }

  /// False once it is answered or its client has left.
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] std::shared_ptr<Connection> connection() const { return connection_.lock(); }

  /// A continuation that gets the value; an error, its own too, fails the call.
  template <class Value, class Use>
  Then<Value> then(Use use) {
    return [self = shared_from_this(), use = std::move(use)](Result<Value> result) mutable {
      try {
        use(*self, result.value());
      } catch (const std::runtime_error& failure) {
        self->fail(Error::from(failure));
      }
    };
  }

  Engine& engine;
  const Caller caller;

 private:
  void reply(std::string_view member, std::string_view json);

  std::weak_ptr<Connection> connection_;
  ReplyTo to_;
  bool answered_ = false;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace poold
