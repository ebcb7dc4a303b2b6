#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_request.hpp"
#include "client/poolctl/line_template.hpp"
#include "client/poolctl/map_run.hpp"
#include "client/poolctl/values.hpp"
#include "common/shell.hpp"

namespace poold::ctl {
namespace {

int rehearse(LineReader& input, const std::optional<LineTemplate>& command, const std::string& handler) {
  while (const std::optional<LineReader::Line> line = input.read_next()) {
    try {
      Strings words = command ? command->fill(line->text) : Strings{handler, JsonView::checked(line->text)};
      std::ranges::transform(words, words.begin(), shell_quote);
      const std::string text = join(words, " ");
      print(cat(terminal_width(STDOUT_FILENO) ? printable(text) : text, '\n'));
    } catch (const Invalid& problem) {
      throw Invalid(cat("line ", line->number, ": ", problem.what()));
    }
  }
  return 0;
}

int run_map(Cli& cli) {
  MapPlan plan;
  bool nul_separated = false;
  bool dry_run = false;
  std::optional<std::string> script;
  cli.option("-j,--jobs", "N", "Run N at once, in a pool of their own",
             [&](const std::string& text) { plan.batch.add("workers", JsonView(as_count(text))); });
  cli.flag("-0,--null", nul_separated, "Lines end with NUL, as from find -print0");
  cli.flag("-k,--keep-order", plan.keep_order, "Print output in the order of the input");
  cli.flag("--detach", plan.detach, "Submit the jobs, print the batch's name and exit");
  cli.flag("--dry-run", dry_run, "Print what would run");
  cli.option("--shell", "SCRIPT", "Run a script with /bin/sh; placeholders are quoted",
             [&](const std::string& text) { script = text; });
  add_job_options(cli);
  cli.parse(0, any_number, true);

  if (cli.words.size() > 1)
    cli.refuse(cat("unexpected argument ", quote(cli.words[1]), "; to run a program, put -- before it"));
  if (std::ranges::count(std::array{script.has_value(), cli.command.has_value(), !cli.words.empty()}, true) !=
      1) {
    cli.refuse("give one of: -- PROGRAM, --shell SCRIPT, or a handler's name");
  }
  if (cli.command && cli.command->empty()) cli.refuse("the command is empty; name a program after --");
  const JsonView options(cli.params.text());
  if (options["pool"] && JsonView(plan.batch.text())["workers"]) cli.refuse("give -j or --pool, not both");

  std::optional<LineTemplate> command;
  if (cli.words.empty())
    command = script ? LineTemplate::of_script(*script) : LineTemplate::of_command(*cli.command);
  const std::string handler = command ? "exec" : cli.words.front();
  LineReader input(STDIN_FILENO, nul_separated ? '\0' : '\n');
  if (dry_run) return rehearse(input, command, handler);

  Link link = cli.connect(Start::if_own);
  plan.json = cli.json;
  plan.batch.add_given("batch", options["batch"]).add_given("max_failures", options["max_failures"]);
  plan.jobs = JsonObject(cli.params).add("handler", handler);
  plan.args_of = [](std::string_view line) {
    try {
      return JsonView::checked(line);
    } catch (const Invalid& problem) {
      throw Invalid(
          cat(problem.what(), "\nA handler takes lines of JSON. To run a program, put -- before it."));
    }
  };
  if (command) {
    JsonObject surroundings;
    add_surroundings(surroundings, link);
    plan.jobs.add("common_args", surroundings);
    plan.args_of = [&](std::string_view line) {
      return cat(R"({"argv":)", argv_json(command->fill(line)), '}');
    };
  }
  return MapRun(link, input, std::move(plan)).run();
}

}  // namespace

constexpr Command map_command{
    "map", "Run a job for each line of input, as xargs -P does",
    "[OPTIONS] -- PROGRAM ARG... {}\n[OPTIONS] --shell SCRIPT\n[OPTIONS] HANDLER",
    "find . -name '*.log' -print0 | poolctl map -0 -j4 -- gzip\n"
    "ls *.wav | poolctl map -- ffmpeg -i {} {.}.mp3\n"
    "poolctl map --retries 3 --shell 'curl -fsS {} > {/}' < urls.txt\n"
    "poolctl map --keep-order resize < args.jsonl\n"
    "{} is the line, {.} less its extension, {/} its base name, {//} its folder, {/.} the bare name.",
    run_map};

}  // namespace poold::ctl
