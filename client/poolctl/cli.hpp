#pragma once

#include <functional>
#include <memory>

#include "client/poolctl/endpoint.hpp"
#include "client/poolctl/failure.hpp"
#include "client/poolctl/link.hpp"
#include "client/poolctl/terminal.hpp"
#include "proto/json_writer.hpp"

namespace poold::ctl {

class Cli;

struct Command {
  std::string_view name;
  std::string_view summary;
  /// What follows the command's name, a line for each form.
  std::string_view usage;
  std::string_view examples;
  /// Declares its options, calls `parse`, and returns the exit status.
  int (*run)(Cli& cli);
};

/// Turns an option's text into the JSON of a parameter. Throws Invalid.
using Convert = std::string (*)(const std::string& text);

/// One command's command line. Only the command that is run has its options built.
class Cli {
 public:
  Cli(const Command& chosen, Strings arguments);
  Cli(const Cli&) = delete;
  Cli& operator=(const Cli&) = delete;
  ~Cli();

  static Strings option_names(const Command& command);

  void flag(const std::string& names, bool& target, const std::string& help);
  void option(const std::string& names, const std::string& value_name, const std::string& help,
              std::function<void(const std::string&)> take);
  /// An option that becomes the member of `params` that has its last name.
  void param(const std::string& names, const std::string& value_name, const std::string& help,
             Convert convert);

  /// Throws Failure, which after --help has the status 0.
  void parse(std::size_t least_words = 0, std::size_t most_words = 0, bool takes_command = false);
  [[noreturn]] void refuse(std::string_view why) const;

  [[nodiscard]] Link connect(Start start = Start::never) const { return {endpoint(), start}; }
  [[nodiscard]] Endpoint endpoint() const { return find_endpoint(socket_, system_); }
  /// With --json, prints the result and returns true.
  [[nodiscard]] bool printed_json(JsonView result) const;

  /// The arguments that are not options.
  Strings words;
  /// Those after "--".
  std::optional<Strings> command;
  JsonObject params;
  bool json = false;

 private:
  struct Parser;
  /// Thrown by `parse` to a caller that only wanted the options declared.
  struct Declared {};
  [[nodiscard]] Strings known_options() const;

  bool only_declare_ = false;
  const Command& command_;
  Strings arguments_;
  std::unique_ptr<Parser> parser_;
  std::optional<std::string> socket_;
  bool system_ = false;
};

inline constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

}  // namespace poold::ctl
