#include "client/poolctl/completion.hpp"

#include "client/poolctl/values.hpp"

namespace poold::ctl {
namespace {

bool is_one_of(std::string_view word, std::string_view words) {
  return words.find(cat(' ', word, ' ')) != std::string_view::npos;
}

Strings ask_daemon(const Strings& words, std::string_view what) {
  const auto socket = std::ranges::find(words, "--socket");
  const bool has_socket = socket != words.end() && socket + 1 != words.end();
  Link link(find_endpoint(has_socket ? std::optional(*(socket + 1)) : std::nullopt,
                          std::ranges::count(words, "--system") > 0),
            Start::never);
  Strings names;
  if (what == "pools") {
    for (const auto& pool : link.call("status")["pools"].members()) names.push_back(pool.name.string());
  } else if (what == "jobs") {
    for (const JsonView job : link.call("list", JsonObject().add("newest", true))["jobs"].items())
      names.push_back(job["id"].scalar());
  } else {
    for (const JsonView item : link.call(what)[what].items()) names.push_back(item["name"].string());
  }
  std::erase(names, "exec");
  return names;
}

Strings candidates(std::span<const Command* const> commands, const Strings& words, const std::string& typed) {
  const std::string previous = words.empty() ? "" : words.back();
  if (std::ranges::count(words, "--") > 0 || is_one_of(previous, " --socket --file --shell ")) return {};
  const auto word = std::ranges::find_first_of(words, commands, {}, {}, &Command::name);
  if (word == words.end()) {
    Strings names;
    for (const Command* command : commands) names.emplace_back(command->name);
    return names;
  }

  if (typed.starts_with('-')) return Cli::option_names(**std::ranges::find(commands, *word, &Command::name));
  if (previous == "--state") return {job_states.begin(), job_states.end()};
  if (previous == "--batch") return ask_daemon(words, "batches");
  if (previous == "--pool" || is_one_of(*word, " pause resume resize ")) return ask_daemon(words, "pools");
  if (previous == "--after" ||
      (is_one_of(*word, " show logs wait cancel retry prioritize ") && previous != "--handler"))
    return ask_daemon(words, "jobs");
  return previous == "--handler" || is_one_of(*word, " submit map ") ? ask_daemon(words, "handlers")
                                                                     : Strings();
}

}  // namespace

void complete(std::span<const Command* const> commands, Strings words) {
  if (words.empty()) return;
  const std::string typed = std::move(words.back());
  words.pop_back();
  for (const std::string& name : candidates(commands, words, typed)) {
    if (name.starts_with(typed) && name == printable(name)) print(name + '\n');
  }
}

}  // namespace poold::ctl
