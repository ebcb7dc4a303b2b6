#include <poll.h>

#include "client/poolctl/commands.hpp"
#include "client/poolctl/job_text.hpp"
#include "client/poolctl/top/view.hpp"
#include "common/paths.hpp"

namespace poold::ctl {
namespace {

using namespace std::chrono_literals;

struct Question {
  std::string_view method;
  JsonObject params;
  std::string Snapshot::* answer;
};

std::vector<Question> questions() {
  return {
      {"status", {}, &Snapshot::status},
      {"stats", {}, &Snapshot::stats},
      {"list", JsonObject().add("state", "running").add("brief", true).add("limit", 200), &Snapshot::running},
      {"list", JsonObject().add("state", "failed").add("brief", true).add("newest", true).add("limit", 50),
       &Snapshot::failed}};
}

Snapshot ask_once(Link& link) {
  Snapshot snapshot;
  for (const Question& question : questions())
    snapshot.*question.answer = link.call(question.method, question.params).text();
  return snapshot;
}

/// It never waits for a reply alone, so that the keys work whatever the daemon does.
class Top {
 public:
  Top(Link link, Snapshot first)
      : endpoint_(link.endpoint()), link_(std::move(link)), snapshot_(std::move(first)) {}

  void run() {
    while (!is_done_) {
      try {
        if (mono_now() >= next_refresh_) refresh();
        draw();
        await_news();
      } catch (const Failure& failure) {
        if (failure.status() != Exit::no_daemon) throw;
        link_.reset();
        awaited_.clear();
      }
    }
  }

 private:
  using Use = std::function<void(JsonView)>;

  void ask(std::string_view method, const JsonObject& params, Use use) {
    if (link_) awaited_[link_->send(method, params)] = std::move(use);
  }

  void refresh() {
    next_refresh_ = mono_now() + 1s;
    if (!unconfirmed_ && mono_now() - last_key_ > 10s) message_.clear();
    if (!link_) link_.emplace(endpoint_, Start::never);
    is_late_ = !awaited_.empty();
    if (is_late_) return;
    for (const Question& question : questions()) {
      ask(question.method, question.params,
          [this, answer = question.answer](JsonView result) { snapshot_.*answer = result.text(); });
    }
    if (is_open_) ask_for_details();
  }

  void ask_for_details() {
    const JsonObject which = JsonObject().add("id", JsonView(chosen_.id));
    ask("get", which, [this](JsonView job) {
      if (job["id"].text() == chosen_.id) job_ = job.text();
    });
    for (std::size_t stream = 0; stream < output_.size(); ++stream) {
      ask("logs", JsonObject(which).add("stream", stream == 0 ? "stdout" : "stderr").add("tail", 8192),
          [this, stream](JsonView piece) { output_[stream] = piece["data"].bytes(); });
    }
  }

  /// Until a key, the time to refresh, or the last of the replies.
  void await_news() {
    for (;;) {
      const Duration left = std::max(next_refresh_ - mono_now(), Duration{});
      if (!link_) {
        pollfd news{screen_.news(), POLLIN, 0};
        ::poll(&news, 1, static_cast<int>(left / 1ms) + 1);
        break;
      }
      const Link::Event event = link_->next(screen_.news(), left);
      if (event.kind != Link::Event::Kind::reply) break;
      const auto use = awaited_.extract(event.id);
      if (event.is_error) message_ = event.body["message"].string();
      if (use && !event.is_error) use.mapped()(event.body);
      if (awaited_.empty()) break;
    }
    for (const char key : screen_.take_keys()) press(key);
  }

  void draw() {
    const Screen::Size size = Screen::size();
    const Screen::Size body{size.columns, size.rows - 1};
    View view = overview_of(snapshot_, chosen_, body);
    choices_ = std::move(view.choices);
    if (is_open_ && !job_.empty()) view.text = details_of(JsonView(job_), output_, body);
    if (!link_) view.text.clear();
    std::vector<std::string_view> lines = split(view.text, '\n');
    lines.resize(body.rows);
    std::string text;
    for (const std::string_view line : lines) append_all(text, line, '\n');

    const std::string notice = !link_ ? "The daemon is not running. Waiting for it; q quits."
                               : is_late_ && !awaited_.empty() ? "The daemon is slow to answer; q quits."
                                                               : message_;
    const std::string_view help =
        is_open_ ? "Esc back  c cancel  r retry  R retry all of its handler's  q quit"
                 : "↑↓ choose  Enter show  c cancel  r/R retry one/all  p pause  +/- resize  q quit";
    Screen::draw(text + styled(fitted(printable(notice.empty() ? help : notice), size.columns),
                               notice.empty() ? Style::faint : Style::warning));
  }

  void press(char key) {
    message_.clear();
    last_key_ = mono_now();
    if (const auto deed = std::exchange(unconfirmed_, nullptr)) return key == 'y' ? deed() : void();
    if (key == 'q') is_done_ = true;
    if (key == Screen::escape || (key == '\n' && is_open_)) {
      is_open_ = false;
    } else if ((key == Screen::up || key == Screen::down) && !is_open_) {
      move(key == Screen::down);
    } else if (key == 'p' || key == '+' || key == '=' || key == '-') {
      change_pool(key);
    } else if (key == '\n' || key == 'c' || key == 'r' || key == 'R') {
      change_job(key);
    }
  }

  void move(bool down) {
    if (choices_.empty()) return;
    const auto found = std::ranges::find(choices_, chosen_);
    const std::ptrdiff_t next = found == choices_.end() ? place_ : found - choices_.begin() + (down ? 1 : -1);
    place_ = std::clamp<std::ptrdiff_t>(next, 0, std::ssize(choices_) - 1);
    chosen_ = choices_[static_cast<std::size_t>(place_)];
  }

  /// A job stays chosen when it leaves the screen, so that a key never meets the one that took its place.
  void change_job(char key) {
    if (chosen_.id.empty()) {
      message_ = "Choose a job first, with ↑ and ↓.";
      return;
    }
    const std::string name = text_of(JsonView(chosen_.id));
    const JsonObject ids = JsonObject().add("ids", std::vector{JsonView(chosen_.id)});
    if (key == 'r') act("retry", ids, "Retrying");
    if (key == 'c')
      confirm(cat("Cancel job ", name, " (", chosen_.handler, ")?"),
              [this, ids] { act("cancel", ids, "Cancelled"); });
    if (key == 'R') {
      confirm(cat("Retry all failed jobs of ", chosen_.handler, '?'), [this] {
        act("retry", JsonObject().add("handler", chosen_.handler).add("state", "failed"), "Retrying");
      });
    }
    if (key != '\n') return;
    is_open_ = true;
    job_.clear();
    output_ = {};
    ask_for_details();
  }

  void change_pool(char key) {
    const JsonView pool = JsonView(snapshot_.status)["pools"][chosen_.pool];
    JsonObject params = JsonObject().add("pool", chosen_.pool);
    if (!pool) {
      message_ = "Choose a pool first, with ↑ and ↓.";
    } else if (key == 'p' && pool["paused_all_hosts"]) {
      confirm(cat("Lift the pause of pool ", chosen_.pool, " on all hosts?"),
              [this, params = params.add("all_hosts", true)] {
                act("resume", params, "Lifted the pause on all hosts");
              });
    } else if (key == 'p') {
      const bool is_paused = pool["paused"].is_true();
      act(is_paused ? "resume" : "pause", params,
          cat(is_paused ? "Resumed" : "Paused", " pool ", chosen_.pool,
              pool["shared"] ? " on this host" : ""));
    } else {
      const std::int64_t limit =
          std::max<std::int64_t>(pool["max_workers"].integer() + (key == '-' ? -1 : 1), 1);
      act("resize", params.add("max_workers", limit),
          cat("Pool ", chosen_.pool, " has max_workers = ", limit));
    }
  }

  void confirm(const std::string& question, std::function<void()> deed) {
    message_ = question + " y/n";
    unconfirmed_ = std::move(deed);
  }

  void act(std::string_view method, const JsonObject& params, const std::string& done) {
    ask(method, params, [this, done](JsonView result) {
      if (!unconfirmed_)
        message_ =
            result["count"] ? cat(done, ' ', counted(result["count"].integer(), "job"), '.') : done + '.';
      next_refresh_ = {};
    });
  }

  Screen screen_;
  Endpoint endpoint_;
  std::optional<Link> link_;
  std::map<Link::RequestId, Use> awaited_;
  MonoTime next_refresh_ = mono_now() + 1s;
  bool is_late_ = false;
  Snapshot snapshot_;

  std::vector<Choice> choices_;
  Choice chosen_;
  std::ptrdiff_t place_ = 0;
  /// Whether the chosen job fills the screen.
  bool is_open_ = false;
  std::string job_;
  std::array<std::string, 2> output_;

  std::string message_;
  MonoTime last_key_;
  std::function<void()> unconfirmed_;
  bool is_done_ = false;
};

int run_top(Cli& cli) {
  cli.parse();
  Link link = cli.connect();
  if (cli.json && cli.printed_json(link.call("stats"))) return 0;
  Snapshot first = ask_once(link);
  if (::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0 && variable("TERM") != "dumb") {
    Top(std::move(link), std::move(first)).run();
  } else {
    print(overview_of(first, {}, {terminal_width(STDOUT_FILENO).value_or(120), 60}).text);
  }
  return 0;
}

}  // namespace

constexpr Command top_command{
    "top", "Watch the pools live, and act on them", "[OPTIONS]",
    "poolctl top\npoolctl top | cat        one frame\npoolctl top --json       the figures", run_top};

}  // namespace poold::ctl
