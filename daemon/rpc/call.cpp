#include "daemon/rpc/call.hpp"

#include "daemon/rpc/connection.hpp"
#include "daemon/runtime/engine.hpp"

namespace poold {

void Call::answer(std::string_view result) {
  reply("result", result);
}
void Call::fail(const Error& error) {
  reply("error", error.json());
}

void Call::answer_when_stored(const JsonObject& result) {
  engine.when_all_tried([self = shared_from_this(), result](const Error* failure) {
    if (failure == nullptr) return self->answer(result);
    self->fail(
        {failure->kind(), cat("the change is in force, but a restart may undo it: ", failure->what())});
  });
}

void Call::answer_when_tried(const JsonObject& result) {
  engine.when_all_tried([self = shared_from_this(), result](const Error*) { self->answer(result); });
}

void Call::answer_when_saved(std::string result) {
  engine.when_all_saved([self = shared_from_this(), result = std::move(result)](const Error* failure) {
    if (failure == nullptr) return self->answer(result);
    self->fail(*failure);
  });
}

void Call::step_aside() {
  if (const auto connection = connection_.lock()) connection->release(*this);
}

bool Call::is_open() const {
  const auto connection = connection_.lock();
  return !answered_ && connection && !connection->has_hung_up();
}

void Call::reply(std::string_view member, std::string_view json) {
  const auto connection = connection_.lock();
  if (std::exchange(answered_, true) || !connection) return;
  connection->reply(to_, member, json);
  connection->retire(*this);
}

}  // namespace poold
