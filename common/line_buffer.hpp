#pragma once

#include <sys/types.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>

namespace poold {

/// Collects bytes from a descriptor and hands them out a line at a time.
/// A line stays valid until the next `fill` or `shrink`, and `padding` readable bytes follow it, the first of
/// which is the separator.
class LineBuffer {
 public:
  /// What simdjson may read past the end of its input.
  static constexpr std::size_t padding = 64;

  explicit LineBuffer(char separator = '\n') : separator_(separator) {}

  /// One read(2), with its result.
  ssize_t fill(int fd);
  /// Whether the last `fill` stopped for want of room rather than of input.
  [[nodiscard]] bool was_filled() const { return end_ == capacity_; }

  /// The next whole line, without its separator.
  std::optional<std::string_view> next();
  [[nodiscard]] bool has_line() const {
    return std::string_view(bytes_.get() + begin_, pending()).find(separator_) != std::string_view::npos;
  }
  /// What has come of the next line.
  [[nodiscard]] std::size_t pending() const { return end_ - begin_; }
  std::string_view take_rest();

  /// Gives back the memory that is not needed for what is pending.
  void shrink();
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  void move_to(std::size_t capacity);

  std::unique_ptr<char, void (*)(void*)> bytes_{nullptr, std::free};
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t searched_ = 0;
  std::size_t end_ = 0;
  char separator_;
};

}  // namespace poold
