#pragma once

#include <functional>
#include <map>
#include <span>

#include "common/fd.hpp"
#include "common/line_buffer.hpp"
#include "common/send_buffer.hpp"
#include "common/text.hpp"

namespace poold::bench {

/// From name=value arguments.
struct Plan {
  std::map<std::string, std::string, std::less<>> values;
  /// After "--".
  Strings command;

  [[nodiscard]] std::string text(std::string_view name, const std::string& otherwise = {}) const {
    const auto found = values.find(name);
    return found == values.end() ? otherwise : found->second;
  }
  [[nodiscard]] std::int64_t number(std::string_view name, std::int64_t otherwise = 0) const {
    return parse_integer(text(name)).value_or(otherwise);
  }
  /// A JSON string of `bytes` bytes.
  [[nodiscard]] std::string payload() const {
    return cat('"', std::string(static_cast<std::size_t>(number("bytes", 100)) - 2, 'x'), '"');
  }
};

/// A connection that carries lines both ways without blocking on either.
struct Wire {
  explicit Wire(const std::string& path);
  Wire(Fd from, Fd to);

  /// Sends what is in `out`, and waits for the next line, less any CR.
  std::string_view line();

  Fd input;
  Fd output;
  LineBuffer in;
  SendBuffer out;
};

/// The same client for every system: sends `count` requests over the wires, `window` at most unanswered on
/// each. `is_reply` says which lines end a reply, and throws for an error.
void pipeline(std::span<Wire> wires, std::int64_t count, std::int64_t window,
              const std::function<void(std::string&, std::int64_t)>& request,
              const std::function<bool(std::string_view)>& is_reply);

// Each returns when the last job has finished.
void load_poold(const Plan& plan);
void load_redis(const Plan& plan);
void load_beanstalkd(const Plan& plan);
void load_pipes(const Plan& plan);
void run_repeatedly(const Plan& plan);

/// Prints percentiles of the time to each reply, with requests offered at a fixed rate.
void measure_latency(const Plan& plan);

}  // namespace poold::bench
