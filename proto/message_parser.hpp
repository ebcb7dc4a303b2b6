#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "proto/fields.hpp"

namespace poold {

/// A checked line, with the slices that requests and worker replies are read from.
struct Message {
  JsonView whole;
  /// If the line is an object.
  std::vector<JsonView::Member> members;
  /// Those of its member "params", if that is an object.
  std::vector<JsonView::Member> params;
  /// The items of the line, of params.args or of params.jobs, whichever is an array.
  std::vector<JsonView> items;
  JsonView items_of;
};

/// Checks every byte of untrusted JSON, in one pass, and changes none.
class MessageParser {
 public:
  MessageParser();
  MessageParser(const MessageParser&) = delete;
  MessageParser& operator=(const MessageParser&) = delete;
  ~MessageParser();

  /// `line` must be followed by LineBuffer::padding readable bytes, of which the first is white
  /// space: at the end of a value that is cut short, the library takes that byte for the next token. The
  /// result is valid until the next call. Throws Error: `parse_error`, or `too_large` for nesting.
  const Message& parse(std::string_view line);

  /// For one value with no padding. Returns it on one line.
  std::string checked(std::string_view text);

 private:
  struct Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace poold
