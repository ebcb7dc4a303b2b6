#pragma once

#include <functional>
#include <variant>

#include "proto/error.hpp"

namespace poold {

/// What an operation that ends later hands to its continuation.
template <class Value>
class Result {
 public:
  Result(Value value) : held_(std::move(value)) {}  // NOLINT(*-explicit-*)
  Result(Error error) : held_(std::move(error)) {}  // NOLINT(*-explicit-*)

  [[nodiscard]] const Error* error() const { return std::get_if<Error>(&held_); }

  /// Throws the error, if that is what it holds.
  Value& value() {
    if (const Error* failure = error()) throw *failure;
    return std::get<Value>(held_);
  }

 private:
  std::variant<Value, Error> held_;
};

template <class Value>
using Then = std::function<void(Result<Value>)>;

/// For an operation with no value. Null means success.
using Done = std::function<void(const Error*)>;

}  // namespace poold
