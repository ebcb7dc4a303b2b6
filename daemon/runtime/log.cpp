#include "daemon/runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/stat.h>

#include <atomic>
#include <future>

#include "common/paths.hpp"
#include "daemon/runtime/background.hpp"
#include "proto/json_writer.hpp"

namespace poold::log {
namespace {

constexpr std::array library_levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                    spdlog::level::err};

/// spdlog's own asynchronous logger wakes on a timer, and an idle daemon must not.
class StderrSink final : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    constexpr std::size_t most_queued = 1U << 20U;
    if (queued_ > most_queued) {
      ++dropped_;
      return;
    }
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    queued_ += line.size();
    writer_.run([this, text = std::string(line.data(), line.size())] {
      std::ignore = write_all(STDERR_FILENO, text);
      queued_ -= text.size();
      if (queued_ == 0 && dropped_ > 0) {
        writer_is_behind(dropped_.exchange(0));
      }
    });
  }

  void flush_() override {
    auto done = std::make_shared<std::promise<void>>();
    const std::future<void> written = done->get_future();
    writer_.run([done] { done->set_value(); });
    written.wait_for(std::chrono::seconds{1});
  }

 private:
  static void writer_is_behind(std::int64_t dropped) {
    warn("dropped ", counted(dropped, "log line"), " while stderr was not being read");
  }

  Background writer_{"poold-log"};
  std::atomic<std::size_t> queued_ = 0;
  std::atomic<std::int64_t> dropped_ = 0;
};

/// systemd names the journal's stream by device and inode.
bool stderr_is_journal() {
  struct stat status{};
  return ::fstat(STDERR_FILENO, &status) == 0 &&
         variable("JOURNAL_STREAM") == cat(status.st_dev, ':', status.st_ino);
}

struct Logger {
  Logger() { output.set_pattern("%v"); }

  spdlog::logger output{"poold", std::make_shared<StderrSink>()};
  std::atomic<Format> format = Format::text;
  bool to_journal = stderr_is_journal();
};

Logger& logger() {
  static auto* const never_destroyed = new Logger;  // Its thread may be stuck on stderr at exit.
  return *never_destroyed;
}

}  // namespace

void configure(Level level, Format format) {
  logger().output.set_level(library_levels[raw(level)]);
  logger().format = format;
}

bool is_on(Level level) {
  return logger().output.should_log(library_levels[raw(level)]);
}

void write(Level level, std::string_view message, About about) {
  if (!is_on(level)) return;
  constexpr std::string_view journal_priorities = "7643";
  std::string line = logger().to_journal ? cat('<', journal_priorities[raw(level)], '>') : "";
  const std::optional<JobId> job = about.job == JobId{} ? std::nullopt : std::optional(about.job);
  if (logger().format == Format::json) {
    JsonObject fields;
    fields.add("time", wall_now()).add("level", level_names[raw(level)]).add("message", message);
    line +=
        fields.add_given("job", job).add_given("handler", about.handler).add_given("pool", about.pool).text();
  } else {
    if (!logger().to_journal) append_all(line, format_time(wall_now()), ' ', level_names[raw(level)], ' ');
    line += printable(message);
    if (job) append_all(line, " job=", *job);
    if (!about.handler.empty()) append_all(line, " handler=", about.handler);
    if (!about.pool.empty()) append_all(line, " pool=", about.pool);
  }
  logger().output.log(library_levels[raw(level)], spdlog::string_view_t(line));
}

void flush() {
  logger().output.flush();
}

}  // namespace poold::log
