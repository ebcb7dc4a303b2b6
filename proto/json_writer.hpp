#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.hpp"
#include "common/time.hpp"
#include "proto/json_view.hpp"

// Writes JSON by appending, so that args and results are copied as they came and never rebuilt.
namespace poold {

/// Bytes that must arrive whole: a string if they are UTF-8, else {"base64": "..."}.
struct Binary {
  std::string_view bytes;
};

struct Base64 {
  std::string_view bytes;
};

class JsonObject;

/// Text for people. Bytes that are not UTF-8 become U+FFFD.
void write_json(std::string& out, std::string_view text);
void write_json(std::string& out, Binary value);
void write_json(std::string& out, Base64 value);
void write_json(std::string& out, JsonView value);
void write_json(std::string& out, double number);
void write_json(std::string& out, WallTime time);
/// In seconds.
void write_json(std::string& out, Duration duration);
void write_json(std::string& out, const JsonObject& object);

template <class Number>
  requires std::integral<Number> || std::is_enum_v<Number>
void write_json(std::string& out, Number number) {
  if constexpr (std::same_as<Number, bool>) {
    out += number ? "true" : "false";
  } else {
    append(out, number);
  }
}

template <class Value>
void write_json(std::string& out, const std::optional<Value>& value) {
  if (value) {
    write_json(out, *value);
  } else {
    out += "null";
  }
}

template <class Value>
void write_json(std::string& out, const std::vector<Value>& items) {
  out += '[';
  for (const Value& item : items) {
    if (&item != items.data()) out += ',';
    write_json(out, item);
  }
  out += ']';
}

template <class Value>
std::string to_json(const Value& value) {
  std::string out;
  write_json(out, value);
  return out;
}

class JsonObject {
 public:
  template <class Value>
  JsonObject& add(std::string_view name, const Value& value) {
    if (text_.size() == 2) text_.reserve(160);  // Most objects then never grow.
    text_.pop_back();
    if (text_.size() > 1) text_ += ',';
    write_json(text_, name);
    text_ += ':';
    write_json(text_, value);
    text_ += '}';
    return *this;
  }

  /// Leaves out an optional, a string or a list that is empty.
  template <class Value>
  JsonObject& add_given(std::string_view name, const Value& value) {
    if constexpr (requires { value.empty(); }) {
      return value.empty() ? *this : add(name, value);
    } else {
      return value ? add(name, value) : *this;
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_ = "{}";
};

}  // namespace poold
