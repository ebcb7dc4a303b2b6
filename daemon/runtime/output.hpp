#pragma once

#include <string>

#include "common/fd.hpp"
#include "daemon/runtime/attempt.hpp"

namespace poold {

struct OutputPiece {
  std::string data;
  Bytes next = 0;
  /// The bytes before `data` that were not kept.
  Bytes cut = 0;
  /// Nothing has been written beyond `next`.
  bool at_end = true;
};

/// One stream of one attempt. It starts in memory, so that a short output is stored with its outcome and
/// needs no file. A file holds a Layout, then the head, then the tail as a ring.
class StreamLog {
 public:
  StreamLog() = default;
  /// For reading what an attempt left.
  StreamLog(KeptOutput kept, const std::string& path);

  /// For what a shared pool keeps, which is the end.
  static StreamLog of_tail(KeptOutput kept);

  [[nodiscard]] Bytes total() const { return layout_.total; }
  [[nodiscard]] bool is_capped() const { return layout_.capped != 0; }
  [[nodiscard]] bool has_file() const { return static_cast<bool>(file_); }

  void append(std::string_view bytes);
  /// If that fails, what is in memory stays there, and what comes later may be cut.
  void move_to_file(const std::string& path);
  /// From now on it keeps `capacity` bytes: the first half, and the latest.
  void cap(Bytes capacity);

  [[nodiscard]] OutputPiece read(Bytes offset) const;

  /// Up to so many of the last bytes, with no cut among them.
  [[nodiscard]] KeptOutput tail(Bytes most) const;
  KeptOutput close();
  /// Blocks until the file is on disk.
  void sync() const;

 private:
  struct Layout {
    Bytes total = 0;
    Bytes head = 0;
    Bytes ring = 0;
    /// Until it is set, the file's own size gives the total, and this header is not rewritten.
    Bytes capped = 0;
  };

  [[nodiscard]] Bytes position(Bytes offset) const;
  [[nodiscard]] Bytes contiguous(Bytes offset) const;
  [[nodiscard]] Bytes file_size() const;
  bool write_at(Bytes position, std::string_view bytes);

  Layout layout_;
  std::string memory_;
  Fd file_;
};

/// Names the files of attempts' output.
class LogFolder {
 public:
  explicit LogFolder(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string file(JobId id, std::uint32_t attempt, Stream stream) const {
    return cat(path_, '/', id, '.', attempt, '.', stream_names[raw(stream)]);
  }
  void remove(JobId id, std::uint32_t attempt) const;

 private:
  std::string path_;
};

/// Both streams of a running attempt, which share one limit.
class Output {
 public:
  Output(const LogFolder& folder, JobId id, std::uint32_t attempt, Bytes limit)
      : folder_(folder), id_(id), attempt_(attempt), limit_(limit) {}

  void append(Stream stream, std::string_view bytes);
  /// So that a crash does not lose the output of a long job.
  void move_to_files();
  [[nodiscard]] bool has_files() const { return streams_[0].has_file() || streams_[1].has_file(); }
  [[nodiscard]] const StreamLog& stream(Stream stream) const { return streams_[raw(stream)]; }

  void close(Attempt& attempt);
  void sync() const;

 private:
  void store(Stream stream, std::string_view bytes);

  const LogFolder& folder_;
  JobId id_;
  std::uint32_t attempt_;
  Bytes limit_;
  bool wants_files_ = false;
  std::array<StreamLog, 2> streams_;
};

}  // namespace poold
