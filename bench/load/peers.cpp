#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <future>

#include "bench/load/load.hpp"

namespace poold::bench {
namespace {

constexpr std::int64_t consumer_batch = 1000;

void append_command(std::string& out, const Strings& words) {
  append_all(out, '*', words.size(), "\r\n");
  for (const std::string& word : words) append_all(out, '$', word.size(), "\r\n", word, "\r\n");
}

/// Reads up to a thousand entries at once, and acknowledges them all in one command, sent with the next read.
void consume_redis(const std::string& socket, std::int64_t jobs) {
  Wire wire(socket);
  Strings ack;
  for (std::int64_t done = 0; done < jobs || !ack.empty();) {
    if (!ack.empty()) append_command(wire.out.text(), ack);
    if (done < jobs)
      append_command(wire.out.text(), {"XREADGROUP", "GROUP", "g", "c", "COUNT", cat(consumer_batch), "BLOCK",
                                       "0", "STREAMS", "s", ">"});
    if (!ack.empty() && wire.line() != cat(':', ack.size() - 3)) throw std::runtime_error("XACK failed");
    if (done == jobs) return;

    ack = {"XACK", "s", "g"};
    for (int i = 0; i < 4; ++i) wire.line();  // The nesting, and the stream's name.
    for (std::int64_t entries = parse_integer(wire.line().substr(1)).value_or(0); entries > 0;
         --entries, ++done) {
      for (int i = 0; i < 8; ++i) {
        const std::string_view line = wire.line();
        if (i == 2) ack.emplace_back(line);
      }
    }
  }
}

/// Keeps many reserves in flight, and pipelines the deletes with them.
void consume_beanstalkd(const std::string& socket, std::int64_t jobs, std::int64_t window) {
  Wire wire(socket);
  std::int64_t asked = 0;
  for (std::int64_t deleted = 0; deleted < jobs;) {
    for (; asked < jobs && asked - deleted < window; ++asked) wire.out.text() += "reserve\r\n";
    const std::string_view line = wire.line();
    if (line == "DELETED") ++deleted;
    if (line.starts_with("RESERVED")) append_all(wire.out.text(), "delete ", split(line, ' ')[1], "\r\n");
  }
}

void produce(const Plan& plan, const std::string& request, const std::function<void()>& consume,
             const std::function<bool(std::string_view)>& is_reply) {
  const bool only_submit = plan.number("only_submit") != 0;
  std::future<void> consumer = std::async(only_submit ? std::launch::deferred : std::launch::async, consume);
  Wire wire(plan.text("socket"));
  pipeline(
      {&wire, 1}, plan.number("jobs"), plan.number("window", 1),
      [&](std::string& out, std::int64_t) { out += request; }, is_reply);
  if (!only_submit) consumer.get();
}

pid_t spawn(Strings command, const posix_spawn_file_actions_t* actions) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  pid_t pid = 0;
  errno = ::posix_spawnp(&pid, argv[0], actions, nullptr, argv.data(), environ);
  if (errno != 0) throw_errno("cannot run " + command[0]);
  return pid;
}

}  // namespace

void load_redis(const Plan& plan) {
  std::string request;
  append_command(request, {"XADD", "s", "*", "a", plan.payload()});
  produce(
      plan, request, [&] { consume_redis(plan.text("socket"), plan.number("jobs")); },
      [](std::string_view line) {
        if (line.starts_with('-')) throw std::runtime_error(std::string(line));
        return !line.starts_with('$');
      });
}

void load_beanstalkd(const Plan& plan) {
  produce(
      plan, cat("put 0 0 600 ", plan.payload().size(), "\r\n", plan.payload(), "\r\n"),
      [&] {
        consume_beanstalkd(plan.text("socket"), plan.number("jobs"),
                           std::min<std::int64_t>(plan.number("window", 1) * 2, 100));
      },
      [](std::string_view line) {
        if (!line.starts_with("INSERTED")) throw std::runtime_error(std::string(line));
        return true;
      });
}

void load_pipes(const Plan& plan) {
  std::vector<Wire> wires;
  while (wires.size() < 2) {
    Pipe jobs = make_pipe();
    Pipe replies = make_pipe();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, jobs.read.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, replies.write.get(), STDOUT_FILENO);
    spawn(plan.command, &actions);
    posix_spawn_file_actions_destroy(&actions);
    wires.emplace_back(std::move(replies.read), std::move(jobs.write));
  }
  const std::string args = plan.payload();
  pipeline(
      wires, plan.number("jobs"), plan.number("window", 1),
      [&](std::string& out, std::int64_t index) {
        append_all(out, R"({"id":)", index, R"(,"attempt":1,"handler":"echo","args":)", args, "}\n");
      },
      [](std::string_view) { return true; });
  wires.clear();
  while (::wait(nullptr) > 0) {
  }
}

void run_repeatedly(const Plan& plan) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Fd null = open_file("/dev/null", O_WRONLY);
  posix_spawn_file_actions_adddup2(&actions, null.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, null.get(), STDERR_FILENO);
  for (std::int64_t run = 0; run < plan.number("jobs"); ++run) {
    int status = 0;
    if (::waitpid(spawn(plan.command, &actions), &status, 0) < 0 || status != 0)
      throw std::runtime_error(plan.command[0] + " failed");
  }
  posix_spawn_file_actions_destroy(&actions);
}

}  // namespace poold::bench
