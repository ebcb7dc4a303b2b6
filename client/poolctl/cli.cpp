#include "client/poolctl/cli.hpp"

#include <CLI/CLI.hpp>

namespace poold::ctl {
namespace {

class Formatter final : public CLI::Formatter {
 public:
  explicit Formatter(const Command& command) : command_(command) { column_width(28); }

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    std::string text;
    for (const std::string_view form : split(command_.usage, '\n')) {
      append_all(text, text.empty() ? "\nUsage: " : "       ", "poolctl ", command_.name, ' ', form, '\n');
    }
    return text;
  }

  std::string make_footer(const CLI::App* /*app*/) const override {
    std::string text = "\nExamples:\n";
    for (const std::string_view line : split(command_.examples, '\n')) append_all(text, "  ", line, '\n');
    return text;
  }

 private:
  const Command& command_;
};

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

}  // namespace

struct Cli::Parser {
  CLI::App app;
};

Cli::Cli(const Command& chosen, Strings arguments)
    : command_(chosen), arguments_(std::move(arguments)), parser_(std::make_unique<Parser>()) {
  // Words are taken as extras, since CLI11 would split a positional such as [1,2].
  parser_->app.description(std::string(chosen.summary))
      ->allow_extras()
      ->formatter(std::make_shared<Formatter>(chosen));
}

Cli::~Cli() = default;

Strings Cli::option_names(const Command& command) {
  Cli cli(command, {});
  cli.only_declare_ = true;
  try {
    command.run(cli);
  } catch (const Declared&) {
    return cli.known_options();
  }
  return {};
}

Strings Cli::known_options() const {
  Strings names;
  for (const CLI::Option* known : parser_->app.get_options()) names.push_back(known->get_name());
  return names;
}

void Cli::flag(const std::string& names, bool& target, const std::string& help) {
  parser_->app.add_flag(names, target, help);
}

void Cli::option(const std::string& names, const std::string& value_name, const std::string& help,
                 std::function<void(const std::string&)> take) {
  const auto take_named = [name = std::string(split(names, ',').back()),
                           take = std::move(take)](const CLI::results_t& values) {
    try {
      take(name == "--after" ? join(values, ",") : values.back());
    } catch (const Invalid& problem) {
      throw Invalid(cat(name, ": ", problem.what()));
    }
    return true;
  };
  parser_->app.add_option(names, take_named, help)
      ->type_name(value_name)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Cli::param(const std::string& names, const std::string& value_name, const std::string& help,
                Convert convert) {
  option(names, value_name, help,
         [this, convert, name = replaced(names.substr(names.rfind("--") + 2), '-', '_')](
             const std::string& text) { params.add(name, JsonView(convert(text))); });
}

void Cli::parse(std::size_t least_words, std::size_t most_words, bool takes_command) {
  CLI::App& app = parser_->app;
  flag("--json", json, "Print the protocol's result");
  option("--socket", "PATH", "The daemon's socket; else $POOLD_SOCKET, else your own",
         [this](const std::string& path) { socket_ = path; });
  flag("--system", system_, "Use the system's daemon");

  if (only_declare_) throw Declared();

  if (const auto dashes = std::ranges::find(arguments_, "--"); dashes != arguments_.end()) {
    command = Strings(dashes + 1, arguments_.end());
    arguments_.erase(dashes, arguments_.end());
  }
  for (std::string& argument : arguments_) {  // --kill_grace, as the config spells it.
    const std::string name = argument.substr(0, argument.find('='));
    if (!name.starts_with("--") || name.find('_') == std::string::npos) continue;
    if (app.get_option_no_throw(replaced(name, '_', '-')) != nullptr)
      argument.replace(0, name.size(), replaced(name, '_', '-'));
  }
  try {
    app.parse(Strings(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    throw Failure(Exit::success, "");
  } catch (const CLI::ParseError& problem) {
    refuse(printable(problem.what()));
  }

  words = app.remaining();
  for (const std::string& word : words) {
    if (word.size() < 2 || word[0] != '-' || std::isdigit(static_cast<unsigned char>(word[1])) != 0) continue;
    const Strings names = known_options();
    const std::vector<std::string_view> views(names.begin(), names.end());
    if (takes_command && &word != words.data())
      refuse(cat("unknown option ", quote(word), "; to run a program, put -- before it"));
    refuse(cat("unknown option ", quote(word), suggestion(word, views)));
  }
  if (command && !takes_command)
    std::ranges::move(*std::exchange(command, std::nullopt), std::back_inserter(words));
  if (words.size() > most_words) refuse(cat("unexpected argument ", quote(words[most_words])));
  if (words.size() < least_words) refuse(cat("expected ", split(command_.usage, '\n').front()));
}

void Cli::refuse(std::string_view why) const {
  throw Failure(Exit::usage, cat(why, "\nTry 'poolctl ", command_.name, " --help'."));
}

bool Cli::printed_json(JsonView result) const {
  if (json) print(cat(result.text(), '\n'));
  return json;
}

}  // namespace poold::ctl
