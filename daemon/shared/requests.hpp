#pragma once

#include "daemon/shared/link.hpp"
#include "proto/message_parser.hpp"

namespace poold::jetstream {

/// JetStream's answer to a request.
struct Reply {
  enum class Kind : std::uint8_t {
    success,
    refusal,
    /// It reached nobody who could have acted on it.
    unserved,
    /// It may or may not have taken effect.
    silence,
  };

  Kind kind = Kind::silence;
  /// Valid during the callback.
  JsonView body;
  /// Of a refusal: JetStream's `err_code`.
  std::int64_t code = 0;
  /// Of a refusal that trying again may mend.
  bool is_temporary = true;
  /// For any but a success.
  std::string why;

  explicit operator bool() const { return kind == Kind::success; }
};

/// JetStream's API, which libnats offers only in calls that block.
class Requests : Pinned {
 public:
  static constexpr Duration timeout = std::chrono::seconds{2};
  using Answer = std::function<void(const Reply&)>;

  Requests(Loop& loop, Link& link);

  /// `answer` is called once, in a later turn.
  void ask(std::string_view subject, std::string_view body, Answer answer, std::string_view message_id = {});

 private:
  struct Pending {
    MonoTime deadline;
    Answer answer;
  };

  void take(const Delivery& delivery);
  void expire();

  Loop& loop_;
  Link& link_;
  std::string inbox_ = Link::new_inbox() + '.';
  MessageParser parser_;
  /// By the number in the reply's subject, and so by deadline.
  std::map<std::int64_t, Pending> pending_;
  std::int64_t last_number_ = 0;
  Timer timer_;
};

}  // namespace poold::jetstream
