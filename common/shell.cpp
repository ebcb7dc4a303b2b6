#include "common/shell.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/text.hpp"

namespace poold {
namespace {

struct Interpreter {
  std::string_view names;
  /// Short options whose value is code.
  std::string_view script_letters;
  /// Short options whose value is not.
  std::string_view value_letters;
};

constexpr auto interpreters = std::to_array<Interpreter>({
    {" sh bash dash ash ksh mksh zsh csh tcsh fish rbash ", "c", "oO"},
    {" python pypy ", "c", "WX"},
    {" perl ruby lua ", "eE", "I"},
    {" node nodejs bun ", "ep", "r"},
    {" php ", "r", "d"},
});

/// "/usr/bin/python3.11" gives " python ".
std::string family(std::string_view program) {
  program.remove_prefix(program.rfind('/') + 1);
  return cat(' ', program.substr(0, program.find_last_not_of("0123456789.") + 1), ' ');
}

void find_scripts(std::span<const std::string> argv, std::size_t at, const Interpreter& interpreter,
                  std::vector<std::size_t>& positions) {
  bool script_follows = false;
  for (; at < argv.size(); ++at) {
    const std::string& word = argv[at];
    if (word.starts_with("--")) {
      const std::string name = word.substr(0, word.find('='));
      if (name != "--eval" && name != "--print" && name != "--command") continue;
      script_follows = name == word;
      if (!script_follows) positions.push_back(at);
    } else if (word.starts_with('-') || word.starts_with('+')) {
      if (word.find_first_of(interpreter.script_letters) != std::string::npos) {
        const bool only_letters =
            std::all_of(word.begin() + 1, word.end(), [](unsigned char c) { return std::isalnum(c) != 0; });
        script_follows = only_letters;
        if (!only_letters) positions.push_back(at);
      }
      if (word.find_last_of(interpreter.value_letters) == word.size() - 1) ++at;
    } else if (std::exchange(script_follows, false)) {
      positions.push_back(at);
      if (interpreter.script_letters == "c") return;  // The others take several scripts.
    } else {
      return;
    }
  }
}

}  // namespace

std::string shell_quote(std::string_view word) {
  const auto harmless = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./:,+@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, harmless)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string_view(&letter, 1);
  return quoted + '\'';
}

std::vector<std::size_t> script_positions(std::span<const std::string> argv) {
  std::vector<std::size_t> positions;
  for (std::size_t at = 0; at < argv.size(); ++at) {
    const std::string name = family(argv[at]);
    for (const Interpreter& interpreter : interpreters) {
      if (interpreter.names.find(name) != std::string_view::npos) {
        find_scripts(argv, at + 1, interpreter, positions);
      }
    }
    // These hand the value of -c to a shell, wherever the option stands.
    if (std::string_view(" su runuser flock script ").find(name) == std::string_view::npos) continue;
    for (std::size_t option = at + 1; option + 1 < argv.size(); ++option) {
      if (argv[option] == "-c" || argv[option] == "--command") positions.push_back(option + 1);
    }
  }
  return positions;
}

}  // namespace poold
