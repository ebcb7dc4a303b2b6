#include "daemon/handlers/workshop.hpp"

#include "daemon/handlers/local_worker.hpp"
#include "daemon/handlers/warm_worker.hpp"
#include "daemon/runtime/engine.hpp"
#include "daemon/runtime/exec_args.hpp"

namespace poold {

Workshop::Workshop(Engine& runtime, Nursery& processes, Hook hook)
    : engine(runtime), nursery(processes), on_exception(std::move(hook)) {
  engine.dispatcher.set_factory([this](Worker& worker) {
    return worker.pool->rules.warm ? make_warm_worker(*this, worker) : make_local_worker(*this, worker);
  });
}

SpawnRequest Workshop::request_for(const Worker& worker, const Surroundings& surroundings) {
  SpawnRequest request{
      .cwd = surroundings.cwd, .environment = &nursery.environment(), .extra = surroundings.env};
  if (const std::optional<Account>& user = surroundings.user) {
    request.user = &*user;
    request.extra.insert({{"HOME", user->home}, {"USER", user->name}, {"LOGNAME", user->name}});
  }
  // Its job would otherwise go on here while another machine runs it again.
  request.dies_with_daemon = worker.pool->rules.shared;
  request.extra["POOLD_SOCKET"] = engine.settings->socket;
  request.extra["POOLD_SLOT"] = cat(worker.slot);
  return request;
}

const Variables& Workshop::parsed(const std::shared_ptr<const std::string>& environment) {
  if (!last_environment_ || *last_environment_ != *environment) {
    last_variables_ = read_environment(JsonView(*environment));
    last_environment_ = environment;
  }
  return last_variables_;
}

}  // namespace poold
