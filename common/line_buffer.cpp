#include "common/line_buffer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>

namespace poold {

ssize_t LineBuffer::fill(int fd) {
  constexpr std::size_t piece = 65536;
  if (pending() == 0) begin_ = searched_ = end_ = 0;
  if (capacity_ - end_ < piece / 2) move_to(std::max(capacity_, pending() + std::max(piece, pending() / 2)));
  ssize_t count = 0;
  do {
    count = ::read(fd, bytes_.get() + end_, capacity_ - end_);
  } while (count < 0 && errno == EINTR);
  if (count > 0) end_ += static_cast<std::size_t>(count);
  return count;
}

std::optional<std::string_view> LineBuffer::next() {
  const std::string_view bytes(bytes_.get(), end_);
  const std::size_t found = bytes.find(separator_, searched_);
  if (found == std::string_view::npos) {
    searched_ = end_;
    return std::nullopt;
  }
  const std::string_view line = bytes.substr(begin_, found - begin_);
  begin_ = searched_ = found + 1;
  return line;
}

std::string_view LineBuffer::take_rest() {
  if (bytes_) bytes_.get()[end_] = separator_;
  const std::string_view rest(bytes_.get() + begin_, pending());
  begin_ = searched_ = end_;
  return rest;
}

void LineBuffer::shrink() {
  if (pending() == 0) {
    *this = LineBuffer(separator_);
  } else if (pending() < capacity_ / 4) {
    move_to(pending());
  }
}

void LineBuffer::move_to(std::size_t capacity) {
  if (begin_ > 0) std::memmove(bytes_.get(), bytes_.get() + begin_, pending());
  searched_ -= begin_;
  end_ -= begin_;
  begin_ = 0;
  if (capacity == capacity_) return;
  char* old = bytes_.release();
  char* moved = static_cast<char*>(std::realloc(old, capacity + padding));
  bytes_.reset(moved != nullptr ? moved : old);
  if (moved == nullptr) throw std::bad_alloc();
  capacity_ = capacity;
}

}  // namespace poold
