#pragma once

#include "daemon/handlers/nursery.hpp"
#include "daemon/runtime/run.hpp"
#include "proto/message_parser.hpp"

namespace poold {

struct Engine;
class Context;

/// What all workers share, and where they are made.
class Workshop : Pinned {
 public:
  using Hook = std::function<void(std::string_view, Context&, std::exception_ptr)>;

  Workshop(Engine& runtime, Nursery& processes, Hook hook);

  /// A request with the surroundings and the variables that every process of a worker gets.
  SpawnRequest request_for(const Worker& worker, const Surroundings& surroundings);
  /// Valid until the next call.
  const Variables& parsed(const std::shared_ptr<const std::string>& environment);

  Engine& engine;
  Nursery& nursery;
  Hook on_exception;
  MessageParser parser;

 private:
  std::shared_ptr<const std::string> last_environment_;
  Variables last_variables_;
};

}  // namespace poold
