#pragma once

#include <optional>

#include "daemon/core/rules.hpp"
#include "proto/json_view.hpp"

namespace poold {

/// The args of an exec job, less its environment.
struct ExecArgs {
  /// Throws Invalid.
  explicit ExecArgs(JsonView args);

  Strings argv;
  std::optional<std::string> cwd;
  std::optional<std::string> input;
  std::optional<int> umask;
};

/// `env` is an object of names and values, or, for names that are not UTF-8, a list of "NAME=value".
/// Throws Invalid, and never quotes a value.
ByName<std::string> read_environment(JsonView env);

std::string without_members(JsonView object, std::initializer_list<std::string_view> names);

}  // namespace poold
