#include "daemon/runtime/command_template.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "common/shell.hpp"

namespace poold {
namespace {

/// Other text in double braces, such as a Go template's {{.Id}}, is left as it is.
bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  });
}

}  // namespace

CommandTemplate::CommandTemplate(const Strings& words) {
  for (const std::string& text : words) {
    for (const Piece& piece : words_.emplace_back(parse(text))) {
      if (piece.is_placeholder && std::ranges::find(names_, piece.text) == names_.end())
        names_.push_back(piece.text);
    }
  }
  if (has_placeholder(words_.front())) {
    throw Invalid("a placeholder cannot be in the program's name, or a job could run any program");
  }
  for (const std::size_t position : script_positions(words)) {
    if (!has_placeholder(words_[position])) continue;
    const std::string& name = std::ranges::find(words_[position], true, &Piece::is_placeholder)->text;
    throw Invalid(cat("{{", name,
                      "}} is inside a script, where a value would run as code; pass it as an argument: ",
                      R"(["sh", "-c", 'echo "$1"', "sh", "{{)", name, R"(}}"])"));
  }
}

void CommandTemplate::constrain(const std::string& name, const std::string& pattern) {
  const auto compiled = std::make_shared<const re2::RE2>(pattern, re2::RE2::Quiet);
  if (!compiled->ok())
    throw Invalid(cat(quote(pattern), " is not a regular expression: ", compiled->error()));
  patterns_[name] = compiled;
  if (std::ranges::find(names_, name) == names_.end()) names_.push_back(name);
}

Strings CommandTemplate::fill(JsonView args) const {
  const auto each_value = [&](const std::string& name, auto use) {
    const JsonView value = args[name];
    for (const JsonView item : value.is_array() ? value.items() : std::vector{value}) use(item);
  };
  // A name that has a pattern and no placeholder reaches the program on stdin, and is checked all the same.
  for (const auto& entry : patterns_) {
    each_value(entry.first, [&](JsonView item) { std::ignore = value_of(entry.first, item, false); });
  }

  Strings argv;
  bool options_ended = false;
  for (const Word& word : words_) {
    if (word.size() == 1 && word[0].is_placeholder) {
      each_value(word[0].text,
                 [&](JsonView item) { argv.push_back(value_of(word[0].text, item, !options_ended)); });
      continue;
    }
    std::string& argument = argv.emplace_back();
    for (const Piece& piece : word) {
      argument += piece.is_placeholder
                      ? value_of(piece.text, args[piece.text], argument.empty() && !options_ended)
                      : piece.text;
    }
    options_ended |= word.size() == 1 && argument == "--";
  }
  return argv;
}

CommandTemplate::Word CommandTemplate::parse(std::string_view text) {
  Word word;
  for (std::size_t close = 0; (close = text.find("}}", close)) != std::string_view::npos;) {
    const std::size_t open = text.rfind("{{", close);
    const std::string_view name =
        open == std::string_view::npos ? "" : trim(text.substr(open + 2, close - open - 2));
    if (!is_name(name)) {
      ++close;
      continue;
    }
    if (open > 0) word.push_back({std::string(text.substr(0, open)), false});
    word.push_back({std::string(name), true});
    text.remove_prefix(close + 2);
    close = 0;
  }
  if (!text.empty()) word.push_back({std::string(text), false});
  return word;
}

bool CommandTemplate::has_placeholder(const Word& word) {
  return std::ranges::any_of(word, &Piece::is_placeholder);
}

std::string CommandTemplate::value_of(const std::string& name, JsonView value, bool could_be_option) const {
  const auto refuse = [&](const auto&... why) { return Invalid(cat("args: ", quote(name), why...)); };
  if (!value) throw refuse(" is missing; this handler needs: ", join(names_, ", "));
  const bool is_text = value.is_string() || value["base64"];
  if (!is_text && !value.is_number() && !value.is_boolean()) {
    throw refuse(
        " must be a string, a number or a boolean; a list needs a placeholder that is a whole argument");
  }
  std::string text = is_text ? value.bytes() : std::string(value.text());
  if (text.find('\0') != std::string::npos) throw refuse(" holds a NUL, which no argument can");
  if (const auto pattern = patterns_.find(name); pattern != patterns_.end()) {
    if (!re2::RE2::FullMatch(text, *pattern->second)) {
      throw refuse(" must match the pattern ", quote(pattern->second->pattern()));
    }
  } else if (is_text && could_be_option && text.starts_with('-')) {
    throw refuse(
        " begins with '-', so the program could take it for an option; put \"--\" before the "
        "placeholder in the handler's command, or give it a pattern in params");
  }
  return text;
}

}  // namespace poold
