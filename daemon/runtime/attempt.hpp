#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/units.hpp"
#include "daemon/core/types.hpp"

namespace poold {

enum class Stream : std::uint8_t { out, err };
inline constexpr auto stream_names = std::to_array<std::string_view>({"stdout", "stderr"});
inline constexpr std::array both_streams{Stream::out, Stream::err};

/// What is known of a stream of output once its attempt has ended.
struct KeptOutput {
  /// All that the job wrote, kept or not.
  Bytes total = 0;
  /// The size of its file, if it has one.
  Bytes file_size = 0;
  /// Otherwise, the output itself.
  std::string bytes;
};

/// What few attempts have, apart so that the others need no room for it.
struct AttemptDetails {
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string error;
  std::optional<double> progress;
  std::string message;
  Duration cpu_time{};
  /// Of its largest process.
  Bytes peak_memory = 0;
  bool peak_is_only_a_bound = false;
  std::array<KeptOutput, 2> output;
};

/// How an attempt ended. A job that ends without running gets one too, with no start.
struct Attempt {
  std::uint32_t number = 0;
  State state = State::succeeded;
  Reason reason = Reason::none;
  std::optional<WallTime> started_at;
  WallTime finished_at;
  /// JSON, or empty.
  std::string result;
  std::unique_ptr<AttemptDetails> details;

  AttemptDetails& detail() {
    if (!details) details = std::make_unique<AttemptDetails>();
    return *details;
  }

  void fail(Reason why, std::string_view error);

  /// Makes it the outcome of a job that ended in that state, at `time` unless it has one of its own.
  void settle_as(State final_state, WallTime time);
  [[nodiscard]] Bytes file_bytes() const {
    return details ? details->output[0].file_size + details->output[1].file_size : 0;
  }

  /// Appends the stored form.
  void pack(std::string& out) const;
  /// Takes one stored form off the front of `packed`. Throws if it is damaged.
  static Attempt unpack(std::string_view& packed);
  /// The stored forms of so many, one after another.
  static std::vector<std::string_view> split(std::string_view packed, std::int64_t count);
};

}  // namespace poold
