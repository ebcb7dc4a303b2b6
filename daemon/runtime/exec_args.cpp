#include "daemon/runtime/exec_args.hpp"

#include "proto/fields.hpp"

namespace poold {
namespace {

std::string read_word(JsonView value) {
  std::string word = value.bytes();
  if (word.find('\0') != std::string::npos) throw Invalid("it holds a NUL, which a program cannot be given");
  return word;
}

std::string read_secret(JsonView value) {
  if (!value.is_string() && !value.is_object()) throw Invalid("env: each value must be a string");
  return read_word(value);
}

}  // namespace

ExecArgs::ExecArgs(JsonView args) {
  if (!args.is_object()) throw Invalid(R"(exec needs args such as {"argv": ["ls", "-l"]})");
  const auto members = args.members();
  const Fields fields(members);
  fields.allow_only({"argv", "cwd", "env", "stdin", "umask"});
  fields.require("argv", [&](JsonView list) {
    for (const JsonView word : list.items()) argv.push_back(read_word(word));
    if (argv.empty() || argv[0].empty()) throw Invalid("the command is empty; name a program");
  });
  cwd = fields.read("cwd", read_word);
  umask = fields.integer("umask", 0, 0777);
  input = fields.read("stdin", [](JsonView value) { return value.bytes(); });
}

ByName<std::string> read_environment(JsonView env) {
  ByName<std::string> variables;
  const auto set = [&](const std::string& name, std::string value) {
    if (name.empty() || name.find('=') != std::string::npos)
      throw Invalid("env: a name is empty or holds '='");
    variables[name] = std::move(value);
  };
  if (env.is_object()) {
    for (const auto& [name, value] : env.members()) set(read_word(name), read_secret(value));
    return variables;
  }
  if (!env.is_array()) throw Invalid("env: expected an object of names and values");
  for (const JsonView item : env.items()) {
    const std::string entry = read_secret(item);
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) throw Invalid("env: each item of a list must be NAME=value");
    set(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

std::string without_members(JsonView object, std::initializer_list<std::string_view> names) {
  std::string text = "{";
  for (const JsonView::Member& member : object.members()) {
    if (std::ranges::none_of(names, [&](std::string_view name) { return member.is(name); }))
      append_all(text, text.size() > 1 ? "," : "", member.name.text(), ':', member.value.text());
  }
  return text + '}';
}

}  // namespace poold
