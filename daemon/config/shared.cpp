#include "daemon/config/shared.hpp"

#include <re2/re2.h>

#include "common/fd.hpp"
#include "common/paths.hpp"

namespace poold {
namespace {

Strings parse_urls(const std::string& text) {
  const re2::RE2 form(R"((?:nats|tls)://(?:[^\s]+@)?(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?)");
  Strings urls;
  for (std::string_view url : split(text, ',')) {
    url = trim(url);
    if (url.ends_with('/')) url.remove_suffix(1);
    std::string port;
    if (!re2::RE2::FullMatch(urls.emplace_back(url), form, &port) || parse_integer(port).value_or(1) > 65535)
      throw Invalid(
          "write nats://HOST:PORT or tls://HOST:PORT, with any USER:PASSWORD@ before the host, and commas "
          "between servers");
  }
  return urls;
}

}  // namespace

std::optional<SharedSettings> read_shared(const Table& pool, const std::string& folder) {
  if (!pool.has("shared")) {
    for (const std::string_view key : {"credentials", "tls_ca", "tls_cert", "tls_key", "replicas", "lease"}) {
      if (pool.has(key)) pool.refuse(key, "it applies only to a pool that has shared");
    }
    return std::nullopt;
  }
#if !POOLD_SHARED
  pool.refuse("shared", "this poold was built without NATS; build it with -DPOOLD_SHARED=ON");
#endif
  if (pool.read("durable", parse_boolean) == false)
    pool.refuse("durable", "a shared pool's jobs are always stored");

  const auto file = [&](std::string_view key) {
    const auto readable = [&](const std::string& text) {
      std::string path = resolve_path(text, folder);
      if (!read_file(path, 1)) throw Invalid(cat("cannot read ", quote(path), ": ", errno_text()));
      return path;
    };
    return pool.read(key, readable).value_or("");
  };
  SharedSettings shared{*pool.read("shared", parse_urls),
                        file("credentials"),
                        file("tls_ca"),
                        file("tls_cert"),
                        file("tls_key"),
                        pool.integer("replicas", 1, 5)};
  if (shared.tls_cert.empty() != shared.tls_key.empty())
    pool.refuse("", "give both tls_cert and tls_key, or neither");
  shared.lease = pool.read("lease", parse_duration).value_or(shared.lease);
  if (shared.lease < std::chrono::seconds{1} || shared.lease > std::chrono::hours{1})
    pool.refuse("lease", "it must be from 1s to 1h");
  return shared;
}

}  // namespace poold
