#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace poold {

enum class ErrorKind : std::uint8_t {
  parse_error,
  invalid_request,
  unknown_method,
  invalid_params,
  unknown_handler,
  unknown_pool,
  unknown_job,
  queue_full,
  too_large,
  forbidden,
  stopping,
  store_failed,
  timeout,
};

inline constexpr auto error_kind_names = std::to_array<std::string_view>(
    {"parse_error", "invalid_request", "unknown_method", "invalid_params", "unknown_handler", "unknown_pool",
     "unknown_job", "queue_full", "too_large", "forbidden", "stopping", "store_failed", "timeout"});

/// A refusal as the protocol reports it.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  /// Invalid becomes `invalid_params`. Any other failure is one of the daemon's own means.
  static Error from(const std::exception& failure);

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  /// The same, about one of a call's many jobs.
  [[nodiscard]] Error of_item(std::int64_t index) const;
  /// JSON-RPC's error object.
  [[nodiscard]] std::string json() const;

 private:
  ErrorKind kind_;
  std::int64_t index_ = -1;
};

}  // namespace poold
