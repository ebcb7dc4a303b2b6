// The stored form of an attempt, part of the store's format. Numbers are LEB128, and text follows its length:
//
//   size of the rest (4 bytes, little-endian), number, state, reason, finished_at, 0 or zigzag(run time) + 1,
//   result and, if bytes remain: exit code + 1, signal + 1, error, progress in millionths + 1, message, CPU
//   time, peak memory (negated if only a bound), then for stdout and for stderr: total, file size, bytes.

#include "daemon/runtime/attempt.hpp"

#include <algorithm>
#include <cmath>

#include "proto/limits.hpp"

namespace poold {
namespace {

constexpr std::size_t size_bytes = 4;

char* put_number(char* out, std::int64_t value) {
  auto bits = static_cast<std::uint64_t>(value);
  for (; bits >= 0x80; bits >>= 7U) *out++ = static_cast<char>(bits | 0x80U);
  *out++ = static_cast<char>(bits);
  return out;
}

template <class... Numbers>
void put_numbers(std::string& out, Numbers... numbers) {
  std::array<char, 10 * sizeof...(Numbers)> bytes;  // NOLINT(*-member-init): filled below
  char* end = bytes.data();
  ((end = put_number(end, static_cast<std::int64_t>(numbers))), ...);
  out.append(bytes.data(), static_cast<std::size_t>(end - bytes.data()));
}

void put_text(std::string& out, std::string_view text) {
  put_numbers(out, text.size());
  out += text;
}

std::string_view take(std::string_view& packed, std::size_t size) {
  if (size > packed.size()) throw std::runtime_error("a stored outcome is damaged");
  const std::string_view taken = packed.substr(0, size);
  packed.remove_prefix(size);
  return taken;
}

std::string_view take_record(std::string_view& packed) {
  std::string_view rest = packed;
  std::size_t size = 0;
  for (unsigned shift = 0; const char byte : take(rest, size_bytes)) {
    size |= std::size_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return take(packed, size_bytes + size);
}

std::int64_t take_number(std::string_view& packed) {
  std::uint64_t bits = 0;
  for (unsigned shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(take(packed, 1)[0]);
    bits |= std::uint64_t{byte & 0x7fU} << (shift % 64);
    if (byte < 0x80) return static_cast<std::int64_t>(bits);
  }
}

std::string take_text(std::string_view& packed) {
  return std::string(take(packed, static_cast<std::size_t>(take_number(packed))));
}

std::optional<int> take_optional(std::string_view& packed) {
  const auto number = static_cast<int>(take_number(packed));
  return number <= 0 ? std::nullopt : std::optional(number - 1);
}

template <class Enum>
Enum take_enum(std::string_view& packed, std::size_t count) {
  const auto number = static_cast<std::size_t>(take_number(packed));
  if (number >= count) throw std::runtime_error("a stored outcome is damaged");
  return static_cast<Enum>(number);
}

}  // namespace

void Attempt::fail(Reason why, std::string_view error) {
  state = State::failed;
  reason = why;
  result.clear();
  constexpr std::size_t half = limits::message / 2;  // A traceback says most at its two ends.
  detail().error = error.size() <= limits::message
                       ? std::string(error)
                       : cat(error.substr(0, half), "\n[...]\n", error.substr(error.size() - half));
}

void Attempt::settle_as(State final_state, WallTime time) {
  state = final_state;
  if (finished_at == WallTime{}) finished_at = time;
  if (state != State::failed) reason = Reason::none;
  if (state != State::succeeded) result.clear();
  if (state == State::cancelled && details) details->error.clear();
}

void Attempt::pack(std::string& out) const {
  const std::size_t begin = out.size();
  std::int64_t run_time = 0;
  if (started_at) {  // The wall clock may have been set back meanwhile.
    const std::int64_t micros = (finished_at - *started_at).count();
    run_time = (micros < 0 ? -2 * micros - 1 : 2 * micros) + 1;
  }
  put_numbers(out, 0, 0, 0, 0, number, state, reason, finished_at.time_since_epoch().count(), run_time,
              result.size());
  if (!result.empty()) out += result;
  if (details) {
    put_numbers(out, details->exit_code.value_or(-1) + 1, details->signal.value_or(-1) + 1);
    put_text(out, details->error);
    put_numbers(out, details->progress ? std::llround(*details->progress * 1e6) + 1 : 0);
    put_text(out, details->message);
    put_numbers(out, details->cpu_time.count(),
                details->peak_is_only_a_bound ? -details->peak_memory : details->peak_memory);
    for (const KeptOutput& output : details->output) {
      put_numbers(out, output.total, output.file_size);
      put_text(out, output.bytes);
    }
  }
  const std::size_t size = out.size() - begin - size_bytes;
  for (std::size_t i = 0; i < size_bytes; ++i) out[begin + i] = static_cast<char>(size >> (8 * i));
}

std::vector<std::string_view> Attempt::split(std::string_view packed, std::int64_t count) {
  std::vector<std::string_view> records;
  while (std::ssize(records) < count) records.push_back(take_record(packed));
  return records;
}

Attempt Attempt::unpack(std::string_view& packed) {
  std::string_view record = take_record(packed).substr(size_bytes);
  Attempt attempt;
  attempt.number = static_cast<std::uint32_t>(take_number(record));
  attempt.state = take_enum<State>(record, state_names.size());
  attempt.reason = take_enum<Reason>(record, reason_names.size());
  attempt.finished_at = WallTime{Duration{take_number(record)}};
  if (const std::int64_t zigzag = take_number(record) - 1; zigzag >= 0) {
    attempt.started_at = attempt.finished_at - Duration{zigzag % 2 == 0 ? zigzag / 2 : -(zigzag + 1) / 2};
  }
  attempt.result = take_text(record);
  if (record.empty()) return attempt;

  AttemptDetails& details = attempt.detail();
  details.exit_code = take_optional(record);
  details.signal = take_optional(record);
  details.error = take_text(record);
  if (const std::optional<int> millionths = take_optional(record)) details.progress = *millionths / 1e6;
  details.message = take_text(record);
  details.cpu_time = Duration{take_number(record)};
  const Bytes peak = std::max(take_number(record), -std::numeric_limits<Bytes>::max());
  details.peak_memory = std::abs(peak);
  details.peak_is_only_a_bound = peak < 0;
  for (KeptOutput& output : details.output) {
    output.total = take_number(record);
    output.file_size = take_number(record);
    output.bytes = take_text(record);
  }
  return attempt;
}

}  // namespace poold
