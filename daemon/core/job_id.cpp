#include "daemon/core/job_id.hpp"

namespace poold {
namespace {

/// Only the thread that has shared ids uses it.
Strings& home_names() {
  static Strings names{""};
  return names;
}

}  // namespace

Home make_home(const std::string& pool) {
  if (!find_home(pool)) home_names().push_back(pool);
  return *find_home(pool);
}

std::optional<Home> find_home(std::string_view pool) {
  const Strings& names = home_names();
  const auto found = std::find(names.begin() + 1, names.end(), pool);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Home>(found - names.begin()));
}

void append(std::string& out, JobId id) {
  if (is_shared(id)) append_all(out, home_names().at(raw(home_of(id))), ':');
  append(out, number_of(id));
}

void write_json(std::string& out, JobId id) {
  if (is_shared(id)) return append_all(out, '"', id, '"');
  append(out, id);
}

}  // namespace poold
