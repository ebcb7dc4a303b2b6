#include "proto/json_writer.hpp"

#include <nlohmann/json.hpp>

#include "common/base64.hpp"

namespace poold {

void write_json(std::string& out, std::string_view text) {
  const auto plain = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, plain)) {
    append_all(out, '"', text, '"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

void write_json(std::string& out, Binary value) {
  if (is_utf8(value.bytes)) {
    write_json(out, value.bytes);
  } else {
    write_json(out, Base64{value.bytes});
  }
}

void write_json(std::string& out, Base64 value) {
  append_all(out, R"({"base64":")", encode_base64(value.bytes), "\"}");
}

void write_json(std::string& out, JsonView value) {
  out += value.text().empty() ? "null" : value.text();
}

void write_json(std::string& out, double number) {
  out += nlohmann::json(number).dump();
}

void write_json(std::string& out, WallTime time) {
  append_all(out, '"', format_time(time), '"');
}

void write_json(std::string& out, Duration duration) {
  if (duration % std::chrono::seconds{1} == Duration::zero()) {
    append(out, duration / std::chrono::seconds{1});
  } else {
    write_json(out, std::chrono::duration<double>(duration).count());
  }
}

void write_json(std::string& out, const JsonObject& object) {
  out += object.text();
}

}  // namespace poold
