#include "client/poolctl/line_template.hpp"

#include <algorithm>

#include "common/paths.hpp"
#include "common/shell.hpp"

namespace poold::ctl {
namespace {

constexpr auto placeholders = std::to_array<std::string_view>({"{}", "{.}", "{/}", "{//}", "{/.}"});

std::optional<std::string_view> placeholder_at(std::string_view text) {
  if (!text.starts_with('{')) return std::nullopt;
  const auto* found =
      std::ranges::find_if(placeholders, [&](std::string_view name) { return text.starts_with(name); });
  return found == placeholders.end() ? std::nullopt : std::optional(*found);
}

bool has_placeholder(std::string_view word) {
  return std::ranges::any_of(
      placeholders, [&](std::string_view name) { return word.find(name) != std::string_view::npos; });
}

std::string value_of(std::string_view placeholder, std::string_view line) {
  if (placeholder == "{//}") {
    const std::string folder = folder_of(line);
    return folder.substr(0, std::max<std::size_t>(folder.find_last_not_of('/') + 1, 1));
  }
  if (placeholder[1] == '/') line.remove_prefix(line.rfind('/') + 1);
  const std::size_t last = line.find_last_of("./");
  if (placeholder.ends_with(".}") && last != std::string_view::npos && line[last] == '.')
    line = line.substr(0, last);
  return std::string(line);
}

Invalid inside_a_script() {
  return Invalid{
      "a placeholder is inside a script, where a line could run as code; pass it as an argument:\n"
      "  poolctl map -- sh -c 'echo \"$1\"' sh {}\n"
      "or have it quoted:\n"
      "  poolctl map --shell 'echo {}'"};
}

/// Follows a script's quotes and command substitutions, as far as choosing the right quotes for a variable
/// needs.
class Quoting {
 public:
  /// Returns how many characters it has dealt with.
  std::size_t advance(std::string_view before, std::string_view rest) {
    const char letter = rest.front();
    const char inside = open_.back();
    if (inside != '\'' && letter == '\\') return std::min<std::size_t>(2, rest.size());
    const bool is_quoted = inside == '\'' || inside == '"';
    if (!is_quoted && rest.starts_with("<<")) has_here_document_ = true;
    if (!is_quoted && (letter == '\'' || letter == '"') && !inner_script_depth_ && awaits_script(before))
      inner_script_depth_ = open_.size();
    if (letter == inside && open_.size() > 1) {
      open_.pop_back();
      if (inner_script_depth_ == open_.size()) inner_script_depth_.reset();
    } else if (inside != '\'' && rest.starts_with("$(")) {
      open_ += ')';
      return 2;
    } else if (!is_quoted && (letter == '\'' || letter == '"' || letter == '(')) {
      open_ += letter == '(' ? ')' : letter;
    }
    return 1;
  }

  [[nodiscard]] std::string reference(std::string_view before, const std::string& variable) const {
    if (inner_script_depth_ || awaits_script(before)) throw inside_a_script();
    if (has_here_document_ && before.find('\n', before.rfind("<<")) != std::string_view::npos) {
      throw Invalid("a placeholder cannot follow a here-document; put it in a variable first: line={}");
    }
    if (open_.back() == '"') return cat("${", variable, '}');
    const std::string_view reopen = open_.back() == '\'' ? "'" : "";
    return cat(reopen, "\"$", variable, '"', reopen);
  }

 private:
  /// Whether the next word is the script of `sh -c` or its like.
  static bool awaits_script(std::string_view before) {
    const auto parts = split(trim(before.substr(before.find_last_of(";|&(\n") + 1)), ' ');
    Strings words(parts.begin(), parts.end());
    words.emplace_back("script");
    return std::ranges::count(script_positions(words), parts.size()) > 0;
  }

  std::optional<std::size_t> inner_script_depth_;
  bool has_here_document_ = false;
  /// The characters that will close what is open, after one that nothing closes.
  std::string open_{'\0'};
};

}  // namespace

LineTemplate LineTemplate::of_command(Strings words) {
  if (std::ranges::none_of(words, has_placeholder)) words.emplace_back("{}");
  for (const std::size_t position : script_positions(words)) {
    if (has_placeholder(words[position])) throw inside_a_script();
  }
  LineTemplate command;
  command.words_ = std::move(words);
  return command;
}

LineTemplate LineTemplate::of_script(std::string_view script) {
  const std::string whole = has_placeholder(script) ? std::string(script) : cat(trim(script), " {}");
  Strings used;
  std::string prelude;
  std::string body;
  Quoting quoting;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::optional<std::string_view> placeholder = placeholder_at(rest);
    const std::string_view before(whole.data(), rest.data());
    const std::size_t length = placeholder ? placeholder->size() : quoting.advance(before, rest);
    if (placeholder) {
      const std::ptrdiff_t number = std::ranges::find(used, *placeholder) - used.begin() + 1;
      if (number > std::ssize(used)) {
        used.emplace_back(*placeholder);
        append_all(prelude, '_', number, "=$", number, "; ");  // $1 itself would not last into a function.
      }
      body += quoting.reference(before, cat('_', number));
    } else {
      body += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  LineTemplate command;
  command.words_ = {"/bin/sh", "-c", prelude + body, "sh"};
  command.first_open_ = command.words_.size();
  std::ranges::move(used, std::back_inserter(command.words_));
  return command;
}

Strings LineTemplate::fill(std::string_view line) const {
  Strings argv = words_;
  for (std::string& word : std::span(argv).subspan(first_open_)) {
    for (std::size_t at = 0; (at = word.find('{', at)) != std::string::npos;) {
      const std::optional<std::string_view> placeholder = placeholder_at(std::string_view(word).substr(at));
      const std::string value = placeholder ? value_of(*placeholder, line) : "{";
      word.replace(at, placeholder ? placeholder->size() : 1, value);
      at += value.size();
    }
  }
  return argv;
}

}  // namespace poold::ctl
