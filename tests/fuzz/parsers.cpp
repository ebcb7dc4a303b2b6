// One libFuzzer target for the parsers that poold wrote. The input's first byte chooses which.

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "client/poolctl/line_template.hpp"
#include "common/fd.hpp"
#include "common/line_buffer.hpp"
#include "daemon/core/cron.hpp"
#include "daemon/runtime/attempt.hpp"
#include "daemon/runtime/command_template.hpp"
#include "proto/error.hpp"
#include "proto/worker_message.hpp"

namespace poold {
namespace {

void must(bool holds) {
  if (!holds) std::abort();
}

void compare(JsonView ours,
             const nlohmann::json& theirs) {  // NOLINT(misc-no-recursion): the parser bounds the depth
  if (ours.is_array()) {
    const std::vector<JsonView> items = ours.items();
    must(items.size() == theirs.size());
    for (std::size_t i = 0; i < items.size(); ++i) compare(items[i], theirs[i]);
  } else if (ours.is_object()) {
    for (const auto& member : theirs.items()) {
      if (std::ranges::all_of(member.key(), [](char letter) { return letter >= 'a' && letter <= 'z'; }))
        compare(ours[member.key()], member.value());
    }
  } else {
    must(ours.is_string() ? ours.string() == theirs.get<std::string>()
                          : nlohmann::json::parse(ours.text()) == theirs);
  }
}

/// The parser must take exactly what another takes, and its slices must hold the same values.
void request(std::string_view line) {
  static MessageParser parser;
  std::optional<nlohmann::json> theirs;
  try {
    if (line.find('\0') == std::string_view::npos) theirs = nlohmann::json::parse(line);
  } catch (const nlohmann::json::out_of_range&) {  // A number beyond a double, which poold keeps as text.
    return;
  } catch (const nlohmann::json::parse_error&) {
    theirs.reset();
  }
  try {
    const Message& message = parser.parse(line);
    must(theirs.has_value());
    compare(message.whole, theirs.value_or(nullptr));
    for (const JsonView::Member& member : message.params) must(nlohmann::json::accept(member.value.text()));
    std::ignore = WorkerMessage(parser, line);
  } catch (const Error& refusal) {
    must(!theirs || refusal.kind() == ErrorKind::too_large);
  }
}

void frame(std::string_view bytes) {
  const Fd file(::memfd_create("input", MFD_CLOEXEC));
  must(write_all(file.get(), bytes) && ::lseek(file.get(), 0, SEEK_SET) == 0);
  LineBuffer buffer;
  std::size_t size = 0;
  while (buffer.fill(file.get()) > 0) {
    while (const auto line = buffer.next()) {
      size += line->size() + 1;
      request(*line);
    }
    buffer.shrink();
  }
  must(size + buffer.pending() == bytes.size());
  request(buffer.take_rest());
}

void placeholders(std::string_view text) {
  const auto parts = split(text, '\n');
  const Strings words(parts.begin(), parts.end());
  std::ignore = ctl::LineTemplate::of_script(text).fill(words.back());
  std::ignore = ctl::LineTemplate::of_command(words).fill(words.back());
  std::ignore = CommandTemplate(words).fill(JsonView(R"({"a": "x", "b": [1, "y"], "c": "-z"})"));
}

void time(std::string_view text) {
  const WallTime parsed = parse_time(text);
  try {
    must(parse_time(format_time(parsed)) == parsed);
  } catch (const Invalid&) {
    must(false);
  }
}

void cron(std::string_view text) {
  must(Cron(text).next(WallTime{}, cctz::utc_time_zone()) > WallTime{});
}
void duration(std::string_view text) {
  must(parse_duration(text) >= Duration::zero());
}
void size(std::string_view text) {
  must(parse_size(text) >= 0);
}
void rate(std::string_view text) {
  must(parse_rate(text) >= Duration::zero());
}

}  // namespace
}  // namespace poold

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t length) {
  using namespace poold;
  constexpr std::array targets{frame, placeholders, cron, duration, size, rate, poold::time, frame};
  try {
    if (length > 0)
      targets.at(data[0] % targets.size())({reinterpret_cast<const char*>(data) + 1, length - 1});
  } catch (const Invalid&) {  // NOLINT(bugprone-empty-catch): a clear refusal is a right answer
  }
  return 0;
}
