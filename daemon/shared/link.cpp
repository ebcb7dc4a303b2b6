#include "daemon/shared/link.hpp"

#include <list>

#include "common/random.hpp"
#include "daemon/shared/libnats.hpp"

namespace poold::jetstream {
namespace {

std::string_view header_of(natsMsg* message, const char* name) {
  const char* value = nullptr;
  natsMsgHeader_Get(message, name, &value);
  return text_or_empty(value);
}

void read_into(Delivery& delivery, natsMsg* message, Link::Channel channel) {
  const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(message));
  delivery.subject = text_or_empty(natsMsg_GetSubject(message));
  delivery.reply = text_or_empty(natsMsg_GetReply(message));
  delivery.padded.assign(natsMsg_GetData(message), size).append(LineBuffer::padding, ' ');
  delivery.message_id.clear();
  delivery.sequence = Sequence::none;
  delivery.ordinal = delivery.status = 0;

  jsMsgMetaData* found = nullptr;
  if (delivery.reply.starts_with("$JS.ACK.") && natsMsg_GetMetaData(&found, message) == NATS_OK) {
    const Owned<jsMsgMetaData, jsMsgMetaData_Destroy> place(found);
    delivery.sequence = static_cast<Sequence>(place->Sequence.Stream);
    delivery.ordinal = static_cast<std::int64_t>(place->Sequence.Consumer);
    delivery.stored_at = WallTime{Duration{place->Timestamp / 1000}};
    if (channel == Link::Channel::stream) delivery.message_id = header_of(message, "Nats-Msg-Id");
  } else if (size == 0) {
    delivery.status = static_cast<int>(parse_integer(header_of(message, "Status")).value_or(0));
    delivery.ordinal = parse_integer(header_of(message, "Nats-Last-Consumer")).value_or(0);
    // A heartbeat names the request for flow control that is still unanswered.
    if (delivery.reply.empty()) delivery.reply = header_of(message, "Nats-Consumer-Stalled");
  }
}

}  // namespace

/// What the library's threads reach the loop through. They may outlast the Link, so this is never destroyed.
struct Link::Mailbox {
  struct Slot {
    Mailbox* mailbox;
    Channel channel;
  };

  static Mailbox& make(Loop& loop, Link& link) {
    static auto* const all = new std::list<Mailbox>;
    Mailbox& made = all->emplace_back();
    made.loop = &loop;
    made.link = &link;
    return made;
  }

  /// In order with the deliveries.
  void post(std::function<void(Link&)> deed) {
    const std::scoped_lock lock(mutex);
    add(Item{.deed = std::move(deed)});
  }

  static void take_message(natsConnection* /*connection*/, natsSubscription* /*subscription*/,
                           natsMsg* message, void* closure) {
    const Slot& slot = *static_cast<Slot*>(closure);
    // The library parses headers when first asked, and this thread has the time for that.
    if (slot.channel == Channel::stream) header_of(message, "Nats-Msg-Id");
    Item item{slot.channel, Owned<natsMsg, natsMsg_Destroy>(message)};
    const std::scoped_lock lock(slot.mailbox->mutex);
    slot.mailbox->add(std::move(item));
  }

  static void take_change(natsConnection* connection, void* closure) {
    const natsConnStatus status = natsConnection_Status(connection);
    // Less the headers.
    const auto largest =
        static_cast<std::size_t>(std::max<std::int64_t>(natsConnection_GetMaxPayload(connection) - 256, 0));
    static_cast<Mailbox*>(closure)->post([status, largest](Link& link) {
      link.take_state(status == NATS_CONN_STATUS_CONNECTED ? "" : "the connection was lost", largest,
                      status == NATS_CONN_STATUS_CLOSED);
    });
  }

  static void take_error(natsConnection* connection, natsSubscription* /*subscription*/, natsStatus status,
                         void* closure) {
    const char* detail = nullptr;
    natsConnection_GetLastError(connection, &detail);
    auto* mailbox = static_cast<Mailbox*>(closure);
    mailbox->post(
        [mailbox, text = cat(natsStatus_GetText(status), ": ", text_or_empty(detail))](Link& /*link*/) {
          if (std::exchange(mailbox->last_error, text) != text)
            log::warn("NATS: ", without_secrets(text, mailbox->urls));
        });
  }

  struct Item {
    Channel channel{};
    Owned<natsMsg, natsMsg_Destroy> message;
    std::function<void(Link&)> deed;
  };

  void add(Item item) {
    if (link == nullptr) return;
    items.push_back(std::move(item));
    if (!std::exchange(is_awake, true)) wake();
  }

  void wake() {
    loop->post([this] {
      if (link != nullptr) link->receive();
    });
  }

  std::mutex mutex;
  Loop* loop = nullptr;
  Link* link = nullptr;
  std::deque<Item> items;
  bool is_awake = false;
  std::array<Slot, 3> slots{{{this, Channel::replies}, {this, Channel::stream}, {this, Channel::tickets}}};
  /// The file's path.
  std::string credentials;
  /// These two are the loop's.
  Strings urls;
  std::string last_error;
};

/// The calls that block.
class Link::Session {
 public:
  Session(SharedSettings settings, Mailbox& mailbox) : settings_(std::move(settings)), mailbox_(mailbox) {}

  /// The library reconnects by itself, but only once it has been connected.
  void connect() {
    if (connection_ && !natsConnection_IsClosed(connection_.get())) return;
    // The library's threads inherit this. They wake each other for every message, and need not give way as
    // often.
    const sched_param no_priority{};
    ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
    try {
      subscriptions_ = {};
      connection_.reset();
      natsConnection* made = nullptr;
      require(natsConnection_Connect(&made, options().get()));
      connection_.reset(made);
      for (const Mailbox::Slot& slot : mailbox_.slots) listen(slot.channel, subjects_[raw(slot.channel)]);
      Mailbox::take_change(made, &mailbox_);
    } catch (const std::runtime_error& failure) {
      mailbox_.post([why = without_secrets(cat(failure.what(), " (", join(settings_.urls, ", "), ')'),
                                           settings_.urls)](Link& link) { link.take_state(why, 0, true); });
    }
  }

  void listen(Channel channel, const std::string& subject) {
    subjects_[raw(channel)] = subject;
    natsSubscription* made = nullptr;
    if (connection_ && !subject.empty() &&
        natsConnection_Subscribe(&made, connection_.get(), subject.c_str(), Mailbox::take_message,
                                 &mailbox_.slots[raw(channel)]) == NATS_OK) {
      natsSubscription_SetPendingLimits(made, -1, -1);  // Each channel's own protocol bounds what comes.
    }
    subscriptions_[raw(channel)].reset(made);
  }

  void drain(Channel channel) {
    natsSubscription* subscription = subscriptions_[raw(channel)].get();
    if (is_connected() && subscription != nullptr &&
        natsSubscription_DrainTimeout(subscription, 500) == NATS_OK)
      natsSubscription_WaitForDrainCompletion(subscription, 600);
    listen(channel, "");
  }

  void send(const Outgoing& batch) {
    if (!is_connected()) return;
    const auto text = [&](std::size_t offset) {
      return batch.texts[offset] != 0 ? &batch.texts[offset] : nullptr;
    };
    // Kept to the end, so that the library's thread that frees them is woken once.
    std::vector<Owned<natsMsg, natsMsg_Destroy>> sent;
    for (const auto& [subject, reply, message_id, body, size] : batch.messages) {
      if (text(reply) == nullptr && text(message_id) == nullptr) {
        natsConnection_Publish(connection_.get(), text(subject), text(body), size);
        continue;
      }
      natsMsg* made = nullptr;
      natsMsg_Create(&made, text(subject), text(reply), text(body), size);
      sent.emplace_back(made);
      if (text(message_id) != nullptr) natsMsgHeader_Set(made, "Nats-Msg-Id", text(message_id));
      natsConnection_PublishMsg(connection_.get(), made);
    }
  }

  void flush(std::int64_t milliseconds) {
    if (is_connected()) natsConnection_FlushTimeout(connection_.get(), milliseconds);
  }

 private:
  [[nodiscard]] bool is_connected() const {
    return connection_ && natsConnection_Status(connection_.get()) == NATS_CONN_STATUS_CONNECTED;
  }

  [[nodiscard]] Owned<natsOptions, natsOptions_Destroy> options() const {
    Owned<natsOptions, natsOptions_Destroy> owned = options_for(settings_, mailbox_.credentials);
    natsOptions* made = owned.get();
    natsOptions_SetDisconnectedCB(made, Mailbox::take_change, &mailbox_);
    natsOptions_SetReconnectedCB(made, Mailbox::take_change, &mailbox_);
    natsOptions_SetClosedCB(made, Mailbox::take_change, &mailbox_);
    natsOptions_SetErrorHandler(made, Mailbox::take_error, &mailbox_);
    return owned;
  }

  std::shared_ptr<void> library_ = hold_library();
  SharedSettings settings_;
  Mailbox& mailbox_;
  Owned<natsConnection, natsConnection_Destroy> connection_;
  std::array<std::string, 3> subjects_;
  std::array<Owned<natsSubscription, natsSubscription_Destroy>, 3> subscriptions_;
};

Link::Link(Loop& loop, SharedSettings settings, Callback on_change)
    : on_change_(std::move(on_change)),
      send_soon_(loop, [this] { send(); }),
      lazy_timer_(loop, [this] { send(); }),
      retry_(loop, [this] { connect(); }),
      mailbox_(Mailbox::make(loop, *this)) {
  mailbox_.urls = settings.urls;
  mailbox_.credentials = settings.credentials;
  session_ = std::make_unique<Session>(std::move(settings), mailbox_);
  retry_.after(Duration::zero());
}

Link::~Link() {
  const std::scoped_lock lock(mailbox_.mutex);
  mailbox_.link = nullptr;
  mailbox_.items.clear();
}

std::string Link::new_inbox() {
  return "_INBOX." + random_hex(10);
}

void Link::listen(Channel channel, const std::string& subject, Receiver receiver) {
  receivers_[raw(channel)] = std::move(receiver);
  thread_.run([this, channel, subject] { session_->listen(channel, subject); });
}

void Link::stop_listening(Channel channel, Callback done) {
  if (!is_up()) std::exchange(done, [] {})();  // The thread may be held up in a connect.
  thread_.run([this, channel, done = std::move(done)] {
    session_->drain(channel);
    mailbox_.post([done](Link& /*link*/) { done(); });
  });
}

void Link::publish(std::string_view subject, std::string_view body, std::string_view reply,
                   std::string_view message_id) {
  if (!is_up()) return;
  outgoing_.add(subject, body, reply, message_id);
  send_soon_.request();
}

void Link::publish_lazily(std::string_view subject, std::string_view body) {
  if (!is_up()) return;
  if (!lazy_timer_.is_set()) lazy_timer_.after(std::chrono::milliseconds{5});
  lazy_.add(subject, body, {}, {});
}

void Link::Outgoing::add(std::string_view subject, std::string_view body, std::string_view reply,
                         std::string_view message_id) {
  const auto keep = [this](std::string_view text) {
    append_all(texts, text, '\0');
    return texts.size() - text.size() - 1;
  };
  messages.push_back(
      {keep(subject), keep(reply), keep(message_id), keep(body), static_cast<int>(body.size())});
}

void Link::flush(Callback done) {
  if (!is_up()) return done();
  write(std::chrono::milliseconds{500}, [done = std::move(done)](Link& /*link*/) { done(); });
}

void Link::write(std::chrono::milliseconds patience, std::function<void(Link&)> then) {
  lazy_timer_.cancel();
  thread_.run([this, batch = std::exchange(outgoing_, {}), lazy = std::exchange(lazy_, {}), patience,
               then = std::move(then)] {
    session_->send(batch);
    session_->send(lazy);
    session_->flush(patience.count());
    mailbox_.post(then);
  });
}

void Link::connect() {
  thread_.run([this] { session_->connect(); });
}

void Link::take_state(const std::string& problem, std::size_t largest_body, bool is_closed) {
  if (is_closed) retry_.after(std::chrono::milliseconds{500});
  if (problem.empty()) largest_body_ = largest_body;
  problem_ = problem;
  on_change_();
}

/// What is published while one batch is being written forms the next.
void Link::send() {
  const bool is_due = !outgoing_.messages.empty() || (!lazy_.messages.empty() && !lazy_timer_.is_set());
  if (!is_due || std::exchange(is_sending_, true)) return;
  // With no flush, the library would wait a millisecond before it wrote.
  write(std::chrono::milliseconds{1}, [](Link& link) {
    link.is_sending_ = false;
    link.send_soon_.request();
  });
}

void Link::receive() {
  constexpr std::ptrdiff_t items_per_turn = 512;
  std::vector<Mailbox::Item> items;
  {
    const std::scoped_lock lock(mailbox_.mutex);
    const auto end = mailbox_.items.begin() + std::min(std::ssize(mailbox_.items), items_per_turn);
    items.assign(std::make_move_iterator(mailbox_.items.begin()), std::make_move_iterator(end));
    mailbox_.items.erase(mailbox_.items.begin(), end);
    mailbox_.is_awake = !mailbox_.items.empty();
    if (mailbox_.is_awake) mailbox_.wake();
  }
  delivery_.read_at = mono_now();
  for (Mailbox::Item& item : items) {
    if (item.deed) {
      item.deed(*this);
    } else {
      read_into(delivery_, item.message.get(), item.channel);
      receivers_[raw(item.channel)](delivery_);
    }
  }
}

}  // namespace poold::jetstream
