#include "proto/message_parser.hpp"

#include <simdjson.h>

#include <algorithm>

#include "common/line_buffer.hpp"
#include "proto/error.hpp"
#include "proto/limits.hpp"

namespace poold {
namespace {

namespace json = simdjson::ondemand;
static_assert(LineBuffer::padding >= simdjson::SIMDJSON_PADDING);

[[noreturn]] void refuse(std::string_view reason) {
  throw Error(ErrorKind::parse_error, cat("not valid JSON: ", reason));
}

template <class Value>
Value must(simdjson::simdjson_result<Value> result) {
  if (result.error() != simdjson::SUCCESS) refuse(simdjson::error_message(result.error()));
  return std::move(result).value_unsafe();
}

/// By the grammar alone: the library would refuse, or round, what does not fit a machine number.
bool is_number(std::string_view text) {
  const auto skip = [&](char letter, char other) {
    const bool found = text.starts_with(letter) || text.starts_with(other);
    text.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto skip_digits = [&] {
    const std::size_t before = text.size();
    while (!text.empty() && text[0] >= '0' && text[0] <= '9') text.remove_prefix(1);
    return text.size() < before;
  };
  skip('-', '-');
  if (!skip('0', '0') && !skip_digits()) return false;
  if (skip('.', '.') && !skip_digits()) return false;
  if (skip('e', 'E')) {
    skip('+', '-');
    if (!skip_digits()) return false;
  }
  return text.empty();
}

JsonView checked_atom(std::string_view token) {
  if (token != "true" && token != "false" && token != "null" && !is_number(token)) {
    refuse(cat(quote(token), " is not a value"));
  }
  return JsonView(token);
}

enum class Place : std::uint8_t { root, params, listed, other };

}  // namespace

struct MessageParser::Reader {
  /// A job's args stand up to five levels into a line, and the limit is theirs.
  static constexpr int framing_depth = 5;

  json::parser parser;
  json::document document;
  const char* line_end = nullptr;
  Message message;

  /// On-Demand checks only what it is asked for, so ask for everything. `room` is the nesting left.
  JsonView walk(json::value value, Place place, int room) {
    const std::string_view token = trim(value.raw_json_token());
    if (token.starts_with('"')) {
      // Taken in any case: the library would skip a string that a colon follows as if it were a name.
      if (token.find('\\') != std::string_view::npos) {
        must(value.get_string());
      } else {
        must(value.get_raw_json_string());
      }
      return JsonView(token);
    }
    if (token != "{" && token != "[") return checked_atom(token);
    if (room == 0) {
      throw Error(ErrorKind::too_large, cat("JSON may be nested ", limits::nesting, " levels deep at most"));
    }
    if (token == "{") {
      walk_object(must(value.get_object()), place, room - 1);
    } else {
      walk_array(must(value.get_array()), place, room - 1);
    }
    const char* next = nullptr;
    if (document.current_location().get(next) != simdjson::SUCCESS) next = line_end;
    const JsonView whole(trim({token.begin(), next}));
    if (token == "[" && place != Place::other && place != Place::params) message.items_of = whole;
    return whole;
  }

  void walk_object(json::object object, Place place, int room) {
    for (auto result : object) {
      json::field field = must(result);
      const char* name_begin = field.key().raw() - 1;
      std::string_view name = trim({name_begin, field.value().raw_json_token().begin()});
      name = trim(name.substr(0, name.size() - 1));  // Less the colon.
      if (name.find('\\') != std::string_view::npos) must(field.unescaped_key());

      JsonView::Member member{JsonView(name), {}};
      Place inner = Place::other;
      if (place == Place::root && member.is("params")) {
        inner = Place::params;
        message.params.clear();
      } else if (place == Place::params && (member.is("args") || member.is("jobs"))) {
        inner = Place::listed;
      }
      member.value = walk(field.value(), inner, room);
      if (place == Place::root) keep(message.members, member);
      if (place == Place::params) keep(message.params, member);
    }
  }

  void walk_array(json::array array, Place place, int room) {
    const bool kept = place == Place::root || place == Place::listed;
    if (kept) message.items.clear();
    for (auto result : array) {
      const JsonView item = walk(must(result), Place::other, room);
      // One more than the limit is enough to refuse the call.
      if (kept && message.items.size() <= limits::jobs_per_call) message.items.push_back(item);
    }
  }

  static void keep(std::vector<JsonView::Member>& members, const JsonView::Member& member) {
    constexpr std::size_t most = 1000;
    if (members.size() == most) throw Error(ErrorKind::too_large, "a message may have 1000 fields at most");
    members.push_back(member);
  }
};

MessageParser::MessageParser() : reader_(std::make_unique<Reader>()) {}
MessageParser::~MessageParser() = default;

const Message& MessageParser::parse(std::string_view line) {
  Reader& reader = *reader_;
  Message& message = reader.message;
  message.members.clear();
  message.params.clear();
  message.items.clear();
  message.items_of = {};

  // The parser keeps several times the longest line that it has seen.
  constexpr std::size_t usual_line = 4U << 20U;
  if (reader.parser.capacity() > usual_line && line.size() < usual_line / 64) reader.parser = json::parser();

  line = trim(without_bom(line));
  reader.line_end = line.end();
  reader.document = must(reader.parser.iterate(line.data(), line.size(), line.size() + LineBuffer::padding));
  if (line.starts_with('"')) {
    message.whole = JsonView(trim(must(reader.document.raw_json_token())));
    must(reader.document.get_string());
  } else if (line.starts_with('{') || line.starts_with('[')) {
    message.whole =
        reader.walk(must(reader.document.get_value()), Place::root, limits::nesting + Reader::framing_depth);
  } else {
    message.whole = checked_atom(line);
  }
  if (message.whole.text().size() != line.size()) refuse("something follows the value; send one a line");
  return message;
}

std::string MessageParser::checked(std::string_view text) {
  std::string padded(text);
  padded.append(LineBuffer::padding, ' ');
  std::string value(parse({padded.data(), text.size()}).whole.text());
  std::ranges::replace(value, '\n', ' ');
  return value;
}

}  // namespace poold
