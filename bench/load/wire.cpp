#include <poll.h>

#include "bench/load/load.hpp"
#include "common/unix_socket.hpp"

namespace poold::bench {
namespace {

/// Sends what it can, then waits for any wire to have input, and reads that.
void exchange(std::span<Wire> wires) {
  std::vector<pollfd> waits;
  for (Wire& wire : wires) {
    if (!wire.out.send(wire.output.get())) throw_errno("cannot send");
    waits.push_back({wire.input.get(), POLLIN, 0});
    waits.push_back({wire.out.pending() > 0 ? wire.output.get() : -1, POLLOUT, 0});
  }
  constexpr int patience_ms = 300'000;
  if (::poll(waits.data(), waits.size(), patience_ms) == 0) throw std::runtime_error("no reply came");
  for (std::size_t i = 0; i < wires.size(); ++i) {
    if (waits[2 * i].revents != 0 && wires[i].in.fill(wires[i].input.get()) == 0)
      throw std::runtime_error("the server left");
  }
}

}  // namespace

Wire::Wire(const std::string& path) : input(connect_unix(path)), output(::dup(input.get())) {
  if (!input) throw_errno("cannot connect to " + path);
  set_nonblocking(input);
}

Wire::Wire(Fd from, Fd to) : input(std::move(from)), output(std::move(to)) {
  set_nonblocking(input);
  set_nonblocking(output);
}

std::string_view Wire::line() {
  for (;; exchange({this, 1})) {
    if (const auto text = in.next()) return trim(*text);
  }
}

void pipeline(std::span<Wire> wires, std::int64_t count, std::int64_t window,
              const std::function<void(std::string&, std::int64_t)>& request,
              const std::function<bool(std::string_view)>& is_reply) {
  std::vector<std::int64_t> open(wires.size());
  for (std::int64_t sent = 0, answered = 0;; exchange(wires)) {
    for (std::size_t i = 0; i < wires.size(); ++i) {
      while (const auto line = wires[i].in.next()) {
        if (!is_reply(*line)) continue;
        --open[i];
        ++answered;
      }
      for (; open[i] < window && sent < count; ++open[i]) request(wires[i].out.text(), sent++);
    }
    if (answered == count) return;
  }
}

}  // namespace poold::bench
