#include "proto/error.hpp"

#include "common/text.hpp"
#include "proto/json_writer.hpp"

namespace poold {
namespace {

int code_of(ErrorKind kind) {
  if (kind == ErrorKind::parse_error) return -32700;
  if (kind <= ErrorKind::invalid_params) return -32600 - (raw(kind) - raw(ErrorKind::invalid_request));
  return -32001 - (raw(kind) - raw(ErrorKind::unknown_handler));
}

}  // namespace

Error Error::from(const std::exception& failure) {
  if (const auto* error = dynamic_cast<const Error*>(&failure)) return *error;
  const bool invalid = dynamic_cast<const Invalid*>(&failure) != nullptr;
  return {invalid ? ErrorKind::invalid_params : ErrorKind::store_failed, failure.what()};
}

Error Error::of_item(std::int64_t index) const {
  Error error(kind_, cat("item ", index, ": ", what()));
  error.index_ = index;
  return error;
}

std::string Error::json() const {
  JsonObject data;
  data.add("kind", error_kind_names[raw(kind_)]);
  if (index_ >= 0) data.add("index", index_);
  return JsonObject().add("code", code_of(kind_)).add("message", what()).add("data", data).text();
}

}  // namespace poold
