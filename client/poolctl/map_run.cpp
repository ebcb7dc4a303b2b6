#include "client/poolctl/map_run.hpp"

#include "client/poolctl/job_text.hpp"
#include "client/poolctl/terminal.hpp"
#include "common/shell.hpp"
#include "proto/limits.hpp"

namespace poold::ctl {

MapRun::MapRun(Link& link, LineReader& input, MapPlan plan)
    : link_(link), input_(input), plan_(std::move(plan)) {}

int MapRun::run() {
  const JsonView opened = link_.call("open_batch", plan_.batch.add("stream", !plan_.detach));
  batch_ = opened["batch"].string();
  plan_.jobs.add("batch", batch_).add_given("pool", opened["pool"]).add("block", true);
  if (!plan_.detach && terminal_width(STDERR_FILENO)) tell("batch " + batch_);
  catch_interrupt();
  try {
    work();
  } catch (const Failure& failure) {
    progress_.clear();
    if (failure.status() == Exit::interrupted || failure.status() == Exit::reader_gone) {
      // On another connection, since a submit that waits for room holds up this one.
      Link(link_.endpoint(), Start::never).call("cancel", JsonObject().add("batch", batch_));
      throw;
    }
    throw Failure(failure.status(),
                  cat(failure.what(), "\nIts jobs are the batch ", batch_,
                      is_closed_ ? "" : ", whose input was cut short",
                      "; see wait, logs and retry with --batch ", shell_quote(batch_), '.'));
  }
  return conclude();
}

void MapRun::work() {
  if (!plan_.detach)
    link_.send("wait", JsonObject().add("batch", batch_).add("progress", true));  // For its notices.
  while (is_feeding_ || in_flight_ > 0 || (!plan_.detach && counts_.ended() < submitted_)) {
    if (is_feeding_ && in_flight_ == 0) submit();
    if (is_feeding_ && in_flight_ == 0 && input_.is_done()) {
      link_.call("close_batch", JsonObject().add("batch", batch_),
                 [this](const Link::Event& event) { take_notification(event); });
      is_closed_ = true;
      is_feeding_ = false;
      continue;
    }
    const Link::Event event = link_.next(is_feeding_ && in_flight_ == 0 ? STDIN_FILENO : -1);
    if (event.kind == Link::Event::Kind::input) take_lines();
    if (event.kind == Link::Event::Kind::reply) take_reply(event);
    if (event.kind == Link::Event::Kind::notification) take_notification(event);
    if (!plan_.detach) progress_.show(counts_, submitted_, is_feeding_);
  }
}

void MapRun::take_lines() {
  try {
    input_.fill();
    while (const std::optional<LineReader::Line> line = input_.next()) {
      try {
        unsent_.push_back({line->number, std::string(line->text.substr(0, 200)), plan_.args_of(line->text)});
      } catch (const Invalid& problem) {
        throw Invalid(cat("line ", line->number, ": ", problem.what()));
      }
    }
  } catch (const Invalid& problem) {
    stop_feeding(Failure(Exit::usage, problem.what()));
  }
}

void MapRun::submit() {
  std::string args = "[";
  for (; in_flight_ < std::min(unsent_.size(), chunk_size_) &&
         (in_flight_ == 0 || args.size() + unsent_[in_flight_].args.size() < limits::value);
       ++in_flight_) {
    append_all(args, in_flight_ == 0 ? "" : ",", unsent_[in_flight_].args);
  }
  if (in_flight_ > 0)
    submit_id_ = link_.send("submit_many", JsonObject(plan_.jobs).add("args", JsonView(args += ']')));
}

void MapRun::take_reply(const Link::Event& event) {
  if (event.id != submit_id_) {
    std::ignore = event.result();
    return;
  }
  const std::size_t count = std::exchange(in_flight_, 0);
  if (event.is_error) {
    const Refusal refusal(event.body);
    if (refusal.is_queue_full && count > 1) {  // More than the queue can ever hold.
      chunk_size_ = std::max<std::size_t>(count / 4, 1);
    } else {
      stop_feeding(Failure(
          refusal.status(),
          cat(refusal.item ? cat("line ", unsent_[*refusal.item].line_number, ": ") : "", refusal.cause())));
    }
    return;
  }

  const std::vector<JsonView> ids = event.body["ids"].items();
  id_prefix_ = ids.front().scalar().substr(0, ids.front().scalar().rfind(':') + 1);
  // In a shared pool, other messages can come between the jobs.
  for (std::size_t begin = 0, end = 0; begin < ids.size(); begin = end) {
    const std::int64_t first = number_of(ids[begin]);
    while (end < ids.size() && number_of(ids[end]) - first == static_cast<std::int64_t>(end - begin)) ++end;
    remember(first, end - begin);
  }
  progress_.notice(event.body["notice"]);
  if (event.body["halted"].is_true()) stop_feeding(std::nullopt);
}

std::int64_t MapRun::number_of(JsonView id) const {
  if (!id.is_string()) return id_prefix_.empty() ? id.integer() : -id.integer();
  const std::string text = id.string();
  const std::int64_t number = parse_integer(text.substr(text.rfind(':') + 1)).value_or(0);
  return !id_prefix_.empty() && text.starts_with(id_prefix_) ? number : -number;
}

/// The next `count` lines have become jobs with consecutive numbers.
void MapRun::remember(std::int64_t first, std::size_t count) {
  const auto jobs = static_cast<std::int64_t>(count);
  submitted_ += jobs;
  if (plan_.keep_order) order_.emplace_back(first, first + jobs);
  if (!plan_.detach) {
    Chunk& chunk = chunks_[first] = {{}, first + jobs, jobs, std::vector<bool>(count)};
    for (std::size_t i = 0; i < count; ++i) append_all(chunk.lines, unsent_[i].line, '\0');
  }
  unsent_.erase(unsent_.begin(), unsent_.begin() + jobs);
}

void MapRun::take_notification(const Link::Event& event) {
  const JsonView params = event.body;
  if (event.method == R"("progress")") return progress_.notice(params["notice"]);
  const std::int64_t id = number_of(params["id"]);
  if (event.method == R"("output")") {
    has_cut_output_ |= !plan_.json && tell_of_cut(params);
    if (!plan_.json)
      spool_.add(id, params["stream"].string() == "stdout" ? STDOUT_FILENO : STDERR_FILENO,
                 params["data"].bytes());
    return;
  }
  if (!plan_.keep_order) return print_finished(id, params);
  held_[id] = params.text();
  while (!order_.empty() && held_.contains(order_.front().first)) {
    const auto next = held_.extract(order_.front().first++);
    if (order_.front().first == order_.front().second) order_.pop_front();
    print_finished(next.key(), JsonView(next.mapped()));
  }
}

void MapRun::print_finished(std::int64_t id, JsonView job) {
  const auto after = chunks_.upper_bound(id);
  const auto chunk = after == chunks_.begin() ? chunks_.end() : std::prev(after);
  // Another client may have put a job in the batch, or retried one.
  if (chunk == chunks_.end() || id >= chunk->second.end || !chunk->second.settle(id - chunk->first))
    return spool_.print(id);

  const std::string state = job["state"].string();
  ++(state == "succeeded" ? counts_.succeeded : state == "failed" ? counts_.failed : counts_.cancelled);
  const bool has_result = state == "succeeded" && !job["exit_code"];
  if (spool_.has(id) || has_result || plan_.json || state == "failed") progress_.clear();
  spool_.print(id);
  if (plan_.json || has_result) print(cat(plan_.json ? job.text() : job["result"].text(), '\n'));
  if (state == "failed") {
    tell(cat("job ", id_prefix_, id, " for ",
             quote(split(chunk->second.lines, '\0')[static_cast<std::size_t>(id - chunk->first)]),
             " failed: ", text_of(job["error"])));
  }
  if (chunk->second.unfinished == 0) chunks_.erase(chunk);
}

void MapRun::stop_feeding(std::optional<Failure> why) {
  is_feeding_ = false;
  unsent_.clear();
  input_failure_ = std::move(why);
}

int MapRun::conclude() {
  progress_.clear();
  if (plan_.detach && (is_closed_ || submitted_ > 0)) {
    print(cat(
        plan_.json ? JsonObject().add("batch", batch_).add("count", submitted_).text() : printable(batch_),
        '\n'));
  }
  if (input_failure_ && input_failure_->status() == Exit::timed_out)
    throw Failure(Exit::timed_out, cat(input_failure_->what(), "\nThe batch ", batch_,
                                       " was cut short after at least ", counted(submitted_, "job"), '.'));
  if (input_failure_) {
    throw Failure(
        input_failure_->status(),
        cat(input_failure_->what(), submitted_ == 0 ? "\nNothing was submitted."
                                                    : cat("\nThe batch ", batch_, " was cut short after ",
                                                          counted(submitted_, "job"), '.')));
  }
  if (is_closed_ && counts_.succeeded == counts_.ended())
    return raw(has_cut_output_ ? Exit::job_failed : Exit::success);
  tell(cat(counts_.text(), is_closed_ ? "" : ", and the rest of the input was not read",
           "; 'poolctl retry --batch ", shell_quote(batch_), "' runs those again"));
  return raw(Exit::job_failed);
}

}  // namespace poold::ctl
