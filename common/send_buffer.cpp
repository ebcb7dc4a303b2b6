#include "common/send_buffer.hpp"

#include <unistd.h>

#include <cerrno>

namespace poold {

bool SendBuffer::send(int fd) {
  if (pending() == 0) return true;
  const ssize_t written = ::write(fd, text_.data() + sent_, pending());
  if (written < 0) return errno == EAGAIN || errno == EINTR;
  sent_ += static_cast<std::size_t>(written);
  if (pending() == 0) {
    discard();
  } else if (sent_ > pending()) {
    text_.erase(0, sent_);
    sent_ = 0;
  }
  return true;
}

void SendBuffer::discard() {
  constexpr std::size_t kept_capacity = 4096;
  text_.clear();
  if (text_.capacity() > kept_capacity) text_.shrink_to_fit();
  sent_ = 0;
}

}  // namespace poold
