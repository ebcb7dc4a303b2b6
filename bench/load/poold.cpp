#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <iostream>

#include "bench/load/load.hpp"
#include "proto/json_writer.hpp"

namespace poold::bench {
namespace {

bool is_result(std::string_view line) {
  if (line.substr(0, 48).find("\"result\"") == std::string_view::npos)
    throw std::runtime_error(std::string(line.substr(0, 500)));
  return true;
}

/// In `options`, '#' stands for the job's number from 1, '^' for the one before, and '%' for that modulo 100.
void append_options(std::string& out, std::string_view options, std::int64_t index) {
  for (std::size_t mark = 0; (mark = options.find_first_of("#^%")) != std::string_view::npos;
       options.remove_prefix(mark + 1)) {
    append_all(out, options.substr(0, mark),
               options[mark] == '%' ? index % 100 : index + (options[mark] == '#' ? 1 : 0));
  }
  out += options;
}

}  // namespace

void load_poold(const Plan& plan) {
  const std::int64_t chunk = plan.number("chunk");
  const std::string one = plan.text("args", plan.payload());
  const std::string args =
      chunk == 0 ? one : cat('[', join(Strings(static_cast<std::size_t>(chunk), one), ","), ']');
  const std::string middle =
      cat(R"(,"method":")", chunk == 0 ? "submit" : "submit_many", R"(","params":{"handler":")",
          plan.text("handler", "noop"), R"(","args":)", args);
  const std::string options = plan.text("options");

  std::vector<Wire> wires;
  while (std::ssize(wires) < plan.number("connections", 1)) wires.emplace_back(plan.text("socket"));
  pipeline(
      wires, plan.number("jobs") / std::max<std::int64_t>(chunk, 1), plan.number("window", 1),
      [&](std::string& out, std::int64_t index) {
        append_all(out, R"({"jsonrpc":"2.0","id":)", index, middle);
        append_options(out, options, index);
        out += "}}\n";
      },
      is_result);
  if (plan.number("only_submit") != 0) return;
  wires[0].out.text() += R"({"jsonrpc":"2.0","id":0,"method":"wait"})"
                         "\n";
  is_result(wires[0].line());
}

void measure_latency(const Plan& plan) {
  ::prctl(PR_SET_TIMERSLACK, 1);
  Wire wire(plan.text("socket"));
  const std::int64_t count = plan.number("jobs");
  const Duration gap{1'000'000 / plan.number("rate")};
  const Now start = read_clocks();
  std::vector<Duration> to_reply;
  std::vector<Duration> to_start;

  // From when each was due to be sent, so that a stall is charged to all that it held up.
  for (std::int64_t sent = 0; std::ssize(to_reply) < count;) {
    for (; sent < count && start.mono + sent * gap <= mono_now(); ++sent) {
      append_all(wire.out.text(), R"({"jsonrpc":"2.0","id":)", sent, ',', plan.text("request"), "}\n");
    }
    if (!wire.out.send(wire.output.get())) throw_errno("cannot send");
    const timespec pause{0, std::clamp<std::int64_t>((start.mono + sent * gap - mono_now()).count(),
                                                     sent < count ? 0 : 1000, 100'000) *
                                1000};
    pollfd readable{wire.input.get(), POLLIN, 0};
    if (::ppoll(&readable, 1, &pause, nullptr) <= 0) continue;
    if (wire.in.fill(wire.input.get()) == 0) throw std::runtime_error("the server left");
    const MonoTime now = mono_now();
    while (const auto line = wire.in.next()) {
      is_result(*line);
      const Duration due = JsonView(*line)["id"].integer() * gap;
      to_reply.push_back(now - start.mono - due);
      if (const JsonView started = JsonView(*line)["result"]["started_at"])
        to_start.push_back(parse_time(started.string()) - start.wall - due);
    }
  }

  const auto percentiles = [](std::vector<Duration>& times) {
    std::ranges::sort(times);
    std::vector<Duration> picked;
    for (const std::size_t thousandths : {500U, 990U, 999U}) {
      if (!times.empty()) picked.push_back(times[times.size() * thousandths / 1000]);
    }
    return picked;
  };
  std::cout << JsonObject().add("reply", percentiles(to_reply)).add("start", percentiles(to_start)).text()
            << '\n';
}

}  // namespace poold::bench
