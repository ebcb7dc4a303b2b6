#include "daemon/handlers/output_pipes.hpp"

namespace poold {

OutputPipes::OutputPipes(Loop& loop, Watchers& watchers, Sink sink, std::function<bool()> is_congested)
    : watchers_(watchers), sink_(std::move(sink)), is_congested_(std::move(is_congested)) {
  for (const Stream stream : both_streams) {
    Pipe pipe = make_pipe();
    set_nonblocking(pipe.read);
    pipes_[raw(stream)].emplace(loop, std::move(pipe.read));
    child_ends_[raw(stream)] = std::move(pipe.write);
  }
}

void OutputPipes::start() {
  for (const Stream stream : both_streams) await(stream);
}

void OutputPipes::drain() {
  for (const Stream stream : both_streams) {
    // A pipe holds 1 MiB at most, and a writer that is still there must not keep the loop here.
    for (int reads = 0; reads < 17 && read(stream); ++reads) {
    }
  }
}

void OutputPipes::await(Stream stream) {
  pipes_[raw(stream)]->await(Watch::Event::readable, [this, stream] {
    if (!is_congested_()) {
      read(stream);
      await(stream);
      return;
    }
    if (!alive_) alive_ = std::make_shared<bool>();
    watchers_.readers.await([this, stream, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) await(stream);
    });
  });
}

bool OutputPipes::read(Stream stream) {
  std::array<char, 65536> bytes;  // NOLINT(*-member-init): filled by read
  const ssize_t count = ::read(pipes_[raw(stream)]->fd(), bytes.data(), bytes.size());
  if (count > 0) sink_(stream, {bytes.data(), static_cast<std::size_t>(count)});
  return count == std::ssize(bytes);
}

}  // namespace poold
