#include <fcntl.h>

#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_request.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/line_reader.hpp"
#include "client/poolctl/progress.hpp"
#include "client/poolctl/values.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {
namespace {

/// The position of the '=' in name=text or name:=json.
std::optional<std::size_t> assignment_in(const std::string& word) {
  const std::size_t equals = word.find('=');
  return equals == 0 || equals == std::string::npos || word.find_first_of("{[\"") < equals
             ? std::nullopt
             : std::optional(equals);
}

std::string handler_args(std::span<const std::string> words) {
  JsonObject args;
  for (const std::string& word : words) {
    try {
      const std::optional<std::size_t> equals = assignment_in(word);
      if (!equals && words.size() == 1) return JsonView::checked(word);
      if (!equals) throw Invalid("it has no '='");
      const std::string_view value = std::string_view(word).substr(*equals + 1);
      if (word[*equals - 1] == ':') {
        args.add(word.substr(0, *equals - 1), JsonView(JsonView::checked(value)));
      } else {
        args.add(word.substr(0, *equals), Binary{value});
      }
    } catch (const Invalid& problem) {
      throw Invalid(
          cat(quote(word), ": ", problem.what(),
              "\nA handler takes JSON, name=text or name:=json. To run a program, put -- before it."));
    }
  }
  return args.text();
}

/// As JSON. Base64 lets the limit be the same for any bytes, and leaves room for the rest of the args.
std::string read_input() {
  constexpr std::size_t most = limits::value / 2;
  const std::optional<std::string> input = read_all(STDIN_FILENO, most);
  if (!input) throw Invalid("cannot read the input: " + errno_text());
  if (input->size() > most)
    throw Failure(Exit::refused, "the input is over the limit of 2 MiB; have the command read a file");
  return to_json(Base64{*input});
}

int submit_file(Cli& cli, const std::string& path) {
  const Fd file = path == "-" ? Fd() : Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (path != "-" && !file) throw Invalid(cat("cannot read ", quote(path), ": ", errno_text()));
  const std::string source = path == "-" ? "" : printable(path) + ": ";
  LineReader reader(file ? file.get() : STDIN_FILENO, '\n');
  std::string jobs = "[";
  std::vector<std::size_t> line_numbers;
  bool has_commands = false;
  while (const std::optional<LineReader::Line> line = reader.read_next()) {
    try {
      const std::string job = JsonView::checked(line->text);
      has_commands |= JsonView(job)["handler"].text() == R"("exec")";
      append_all(jobs, line_numbers.empty() ? "" : ",", job);
    } catch (const Invalid& problem) {
      throw Invalid(cat(source, "line ", line->number, ": ", problem.what(), "\nNothing was submitted."));
    }
    line_numbers.push_back(line->number);
    if (line_numbers.size() > limits::jobs_per_call || jobs.size() > limits::line) {
      throw Failure(
          Exit::refused,
          cat(source,
              "one file may hold 100,000 jobs and 16 MiB; split it, or use map. Nothing was submitted."));
    }
  }

  Link link = cli.connect(Start::if_own);
  JsonObject surroundings;
  if (has_commands) add_surroundings(surroundings, link);
  try {
    const JsonView result = link.call(
        "submit_many", cli.params.add("common_args", surroundings).add("jobs", JsonView(jobs += ']')));
    Progress().notice(result["notice"]);
    if (cli.printed_json(result)) return 0;
    std::string ids;
    for (const JsonView id : result["ids"].items()) append_all(ids, text_of(id), '\n');
    print(ids);
    return 0;
  } catch (const Refusal& refusal) {
    throw Failure(
        refusal.status(),
        cat(source, refusal.item ? cat("line ", line_numbers.at(*refusal.item), ": ") : "", refusal.cause(),
            refusal.status() == Exit::timed_out ? "" : "\nNothing was submitted."));
  }
}

int exit_as(JsonView job) {
  const std::string reason = text_of(job["reason"]);
  if (job["state"].string() == "succeeded") return 0;
  if (reason != "exit")
    tell(cat("job ", text_of(job["id"]),
             job["error"] ? " failed: " + job["error"].string() : " was cancelled"));
  if (reason == "exit" || reason == "spawn")
    return job["exit_code"] ? static_cast<int>(job["exit_code"].integer()) : 126;
  if (reason == "signal") return 128 + static_cast<int>(job["signal"].integer());
  return raw(reason == "timeout" ? Exit::timed_out : Exit::job_failed);
}

int submit_and_wait(Cli& cli, Link& link) {
  std::optional<std::string> id;
  bool is_cut = false;
  bool is_duplicate = false;
  Progress progress;
  const auto take = [&](const Link::Event& event) {
    if (event.method == R"("accepted")") {
      id = event.body["id"].text();
      is_duplicate = event.body["duplicate"].is_true();
    }
    if (event.method == R"("notice")") progress.notice(event.body["message"]);
    if (event.method == R"("output")" && id && !is_duplicate && !cli.json) {
      is_cut |= tell_of_cut(event.body);
      write_to(event.body["stream"].string() == "stdout" ? STDOUT_FILENO : STDERR_FILENO,
               event.body["data"].bytes());
    }
  };

  catch_interrupt();
  try {
    const std::string reply(
        link.call("submit", cli.params.add("wait", true).add("stream", true), take).text());
    const JsonView job(reply);
    if (cli.printed_json(job)) return exit_as(job);
    if (is_duplicate) print_logs(link, job["id"], std::nullopt, false);
    if (job["result"]) print(cat(job["result"].text(), '\n'));
    const int status = exit_as(job);
    return status == 0 && is_cut ? raw(Exit::own_failure) : status;
  } catch (const Failure& failure) {
    if (failure.status() != Exit::interrupted && failure.status() != Exit::reader_gone) {
      throw Failure(failure.status(),
                    cat(failure.what(), id ? cat("\nThis is job ", text_of(JsonView(*id)), '.') : ""));
    }
    if (const Link::Event late = id ? Link::Event() : link.next(-1, std::chrono::seconds{1});
        !late.method.empty())
      take(late);
    if (id && !is_duplicate)
      Link(link.endpoint(), Start::never).call("cancel", JsonObject().add("ids", std::vector{JsonView(*id)}));
    throw;
  }
}

int submit_one(Cli& cli, bool wait, bool with_input) {
  JsonObject command_args;
  if (cli.command) {
    command_args.add("argv", JsonView(argv_json(*cli.command)));
    if (with_input) command_args.add("stdin", JsonView(read_input()));
  } else if (cli.words.size() > 1) {
    cli.params.add("args", JsonView(handler_args(std::span(cli.words).subspan(1))));
  }
  cli.params.add("handler", cli.command ? "exec" : cli.words.front());
  Link link = cli.connect(Start::if_own);
  if (cli.command) {
    add_surroundings(command_args, link);
    cli.params.add("args", command_args);
  }
  if (wait) return submit_and_wait(cli, link);

  const JsonView result = link.call("submit", cli.params);
  if (!cli.printed_json(result)) print(cat(text_of(result["id"]), '\n'));
  if (result["duplicate"].is_true())
    tell(cat("job ", text_of(result["id"]), " holds this key, so no new job was made"));
  if (result["notice"]) tell(result["notice"].string());
  return 0;
}

int run_submit(Cli& cli) {
  bool wait = false;
  bool block = false;
  bool with_input = false;
  std::optional<std::string> script;
  std::optional<std::string> file;
  cli.flag("-w,--wait", wait, "Pass on the job's output, and exit as it does");
  cli.option("--shell", "SCRIPT", "Run a script with /bin/sh",
             [&](const std::string& text) { script = text; });
  cli.option("--file", "FILE", "Submit a job for each line of JSON, all or none; - is stdin",
             [&](const std::string& path) { file = path; });
  cli.flag("--stdin", with_input, "Give the command this program's input");
  cli.flag("--block", block, "Wait for room if the queue is full");
  cli.param("--key", "TEXT", "While a job holds this key, print its id and make no other", as_text);
  cli.param("--key-for", "DURATION", "Hold the key this long after a success", as_duration);
  add_job_options(cli);
  cli.parse(0, any_number, true);

  if (std::ranges::count(
          std::array{script.has_value(), file.has_value(), cli.command.has_value(), !cli.words.empty()},
          true) != 1) {
    cli.refuse("give one of: -- PROGRAM, --shell SCRIPT, a handler's name, or --file");
  }
  if (cli.command && (cli.command->empty() || cli.command->front().empty()))
    cli.refuse("the command is empty; name a program after --");
  if (script && trim(*script).empty()) cli.refuse("the script is empty");
  if (script) cli.command = {"/bin/sh", "-c", *script};
  if (with_input && !cli.command) cli.refuse("--stdin is for a command; a handler gets its args");
  if (wait && file)
    cli.refuse("--wait is for one job; add --batch NAME, then run 'poolctl wait --batch NAME'");
  cli.params.add_given("block", block);
  try {
    return file ? submit_file(cli, *file) : submit_one(cli, wait, with_input);
  } catch (const Failure& failure) {
    if (!wait || failure.status() > Exit::own_failure) throw;
    throw Failure(Exit::own_failure, failure.what());
  } catch (const std::system_error& failure) {
    throw Failure(wait ? Exit::own_failure : Exit::no_daemon, failure.what());
  }
}

}  // namespace

constexpr Command submit_command{
    "submit", "Submit a job, and print its id",
    "[OPTIONS] -- PROGRAM ARG...\n[OPTIONS] --shell SCRIPT\n[OPTIONS] HANDLER [JSON | name=text | name:=json "
    "...]\n[OPTIONS] --file JOBS.jsonl",
    "poolctl submit -- gzip -9 big.log\n"
    "poolctl submit --wait --timeout 10m --retries 3 -- rsync -a src/ host:dst/\n"
    "poolctl submit --at 02:30 --shell 'pg_dump app | gzip > app.sql.gz'\n"
    "poolctl submit resize file=cat.png width:=200",
    run_submit};

}  // namespace poold::ctl
