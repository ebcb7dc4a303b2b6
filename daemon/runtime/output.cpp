#include "daemon/runtime/output.hpp"

#include <fcntl.h>

#include <algorithm>

#include "daemon/runtime/log.hpp"

namespace poold {
namespace {

constexpr Bytes most_in_memory = 32 * kib;
constexpr Bytes piece_size = 256 * kib;

std::string_view first_bytes(std::string_view bytes, Bytes count) {
  return bytes.substr(0, static_cast<std::size_t>(count));
}

}  // namespace

StreamLog::StreamLog(KeptOutput kept, const std::string& path) : memory_(std::move(kept.bytes)) {
  if (kept.file_size > 0) {
    file_ = Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_ && errno != ENOENT) throw_errno(cat("cannot open ", quote(path)));
  }
  if (Layout stored; file_ && ::pread(file_.get(), &stored, sizeof stored, 0) == sizeof stored) {
    layout_ = stored;
    if (!is_capped()) layout_.total = file_size() - Bytes{sizeof layout_};
  } else {
    layout_ = {.total = kept.total, .head = std::ssize(memory_), .ring = 0, .capped = 1};
  }
  layout_.total = std::max(layout_.total, kept.total);
}

StreamLog StreamLog::of_tail(KeptOutput kept) {
  StreamLog log;
  const Bytes size = std::ssize(kept.bytes);
  log.layout_ = {.total = std::max(kept.total, size), .head = 0, .ring = size, .capped = 1};
  log.memory_ = std::move(kept.bytes);
  // As it would lie in a ring.
  if (size > 0) std::ranges::rotate(log.memory_, log.memory_.end() - log.layout_.total % size);
  return log;
}

KeptOutput StreamLog::tail(Bytes most) const {
  KeptOutput kept{.total = total()};
  for (Bytes offset = std::max<Bytes>(total() - most, 0); offset < total();) {
    const OutputPiece piece = read(offset);
    if (piece.cut > 0) kept.bytes.clear();
    kept.bytes += piece.data;
    offset = piece.next;
  }
  return kept;
}

void StreamLog::append(std::string_view bytes) {
  const Bytes end = layout_.total + std::ssize(bytes);
  if (!file_) {
    if (!is_capped() && end > most_in_memory) cap(layout_.total);
    if (!is_capped()) memory_ += bytes;
    layout_.total = end;
    return;
  }
  while (!bytes.empty() && (!is_capped() || layout_.ring > 0)) {
    const std::string_view part = first_bytes(bytes, contiguous(layout_.total));
    if (!write_at(position(layout_.total), part)) {
      log::warn("cannot store a job's output, so the rest is cut: ", errno_text());
      layout_.head = is_capped() ? std::min(layout_.head, layout_.total) : layout_.total;
      layout_.ring = 0;
      layout_.capped = 1;
    }
    layout_.total += std::ssize(part);
    bytes.remove_prefix(part.size());
  }
  layout_.total = end;
  if (is_capped()) write_at(0, {reinterpret_cast<const char*>(&layout_), sizeof layout_});
}

void StreamLog::move_to_file(const std::string& path) {
  if (file_ || is_capped()) return;
  file_ = Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (file_ && write_at(0, std::string(sizeof layout_, '\0') + memory_)) {
    memory_ = std::string();
    return;
  }
  log::warn("cannot store a job's output in ", quote(path), ": ", errno_text());
  if (std::exchange(file_, Fd())) ::unlink(path.c_str());
}

void StreamLog::cap(Bytes capacity) {
  if (is_capped()) return;
  layout_.capped = 1;
  layout_.head = file_ ? capacity / 2 : layout_.total;
  layout_.ring = file_ ? capacity - layout_.head : 0;
}

OutputPiece StreamLog::read(Bytes offset) const {
  OutputPiece piece;
  offset = std::min(offset, layout_.total);
  if (is_capped() && offset >= layout_.head)
    piece.cut = std::max<Bytes>(0, layout_.total - layout_.ring - offset);
  offset += piece.cut;
  const Bytes size =
      offset == layout_.total ? 0 : std::min({piece_size, layout_.total - offset, contiguous(offset)});
  if (size > 0 && !file_) {
    piece.data = memory_.substr(static_cast<std::size_t>(position(offset)) - sizeof layout_,
                                static_cast<std::size_t>(size));
  } else if (size > 0) {
    piece.data.resize(static_cast<std::size_t>(size));
    const ssize_t count = ::pread(file_.get(), piece.data.data(), piece.data.size(), position(offset));
    if (count < 0) throw_errno("cannot read the job's output");
    piece.data.resize(static_cast<std::size_t>(count));
    if (count == 0) {  // The file was cut short, as by a power cut while the job ran.
      piece.cut += layout_.total - offset;
      offset = layout_.total;
    }
  }
  piece.next = offset + std::ssize(piece.data);
  piece.at_end = piece.next == layout_.total;
  return piece;
}

KeptOutput StreamLog::close() {
  return {layout_.total, file_ ? file_size() : 0, memory_};
}

void StreamLog::sync() const {
  if (file_) ::fdatasync(file_.get());
}

Bytes StreamLog::position(Bytes offset) const {
  const bool in_ring = is_capped() && offset >= layout_.head;
  return Bytes{sizeof layout_} + (in_ring ? layout_.head + (offset - layout_.head) % layout_.ring : offset);
}

Bytes StreamLog::contiguous(Bytes offset) const {
  if (!is_capped()) return piece_size;
  return offset < layout_.head ? layout_.head - offset
                               : layout_.ring - (offset - layout_.head) % layout_.ring;
}

Bytes StreamLog::file_size() const {
  return ::lseek(file_.get(), 0, SEEK_END);
}

bool StreamLog::write_at(Bytes position, std::string_view bytes) {
  return ::lseek(file_.get(), position, SEEK_SET) == position && write_all(file_.get(), bytes);
}

void LogFolder::remove(JobId id, std::uint32_t attempt) const {
  for (const Stream stream : both_streams) ::unlink(file(id, attempt, stream).c_str());
}

void Output::append(Stream stream, std::string_view bytes) {
  const Bytes room = std::max<Bytes>(0, limit_ - streams_[0].total() - streams_[1].total());
  if (std::ssize(bytes) <= room) {
    store(stream, bytes);
    return;
  }
  wants_files_ = true;
  store(stream, first_bytes(bytes, room));
  // A stream that has been quiet gets a little room too: its last words may be the error.
  StreamLog& log = streams_[raw(stream)];
  log.cap(std::max(log.total(), limit_ / 16));
  log.append(bytes.substr(static_cast<std::size_t>(room)));
}

void Output::store(Stream stream, std::string_view bytes) {
  StreamLog& log = streams_[raw(stream)];
  if (!log.has_file() && (wants_files_ || log.total() + std::ssize(bytes) > most_in_memory)) {
    log.move_to_file(folder_.file(id_, attempt_, stream));
  }
  if (!bytes.empty()) log.append(bytes);
}

void Output::move_to_files() {
  wants_files_ = true;
  for (const Stream stream : both_streams) {
    if (streams_[raw(stream)].total() > 0) store(stream, {});
  }
}

void Output::close(Attempt& attempt) {
  for (const Stream stream : both_streams)
    attempt.detail().output[raw(stream)] = streams_[raw(stream)].close();
}

void Output::sync() const {
  for (const StreamLog& log : streams_) log.sync();
  sync_folder(folder_.path());
}

}  // namespace poold
