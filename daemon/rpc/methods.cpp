#include "daemon/rpc/methods.hpp"

namespace poold {

const Method& find_method(std::string_view name) {
  static const std::vector<Method> methods = [] {
    std::vector<Method> all;
    for (const auto table :
         {status_methods, daemon_methods, event_methods, job_methods, log_methods, waiting_methods}) {
      std::ranges::move(table(), std::back_inserter(all));
    }
    return all;
  }();
  const auto found = std::ranges::find(methods, name, &Method::name);
  if (found != methods.end()) return *found;
  std::vector<std::string_view> known{"submit", "submit_many"};
  for (const Method& method : methods) known.push_back(method.name);
  throw Error(ErrorKind::unknown_method, cat("there is no method ", quote(name), suggestion(name, known)));
}

}  // namespace poold
