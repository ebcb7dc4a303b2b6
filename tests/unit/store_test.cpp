// The store packs jobs into shared rows. Under seeded random commits, retries, pruning and reopening, it must
// read back as a plain map of jobs would.

#include <filesystem>
#include <random>

#include "daemon/store/database.hpp"
#include "daemon/store/sqlite_store.hpp"
#include "tests/unit/catch.hpp"

namespace poold {
namespace {

class StoreTrial {
 public:
  explicit StoreTrial(std::uint32_t seed) : random_(seed) {
    folder_ = (std::filesystem::temp_directory_path() / "poold-store-XXXXXX").string();
    REQUIRE(::mkdtemp(folder_.data()) != nullptr);
    reopen_file();
  }
  StoreTrial(const StoreTrial&) = delete;
  StoreTrial& operator=(const StoreTrial&) = delete;
  ~StoreTrial() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  void step() {
    static constexpr std::array events{&StoreTrial::submit, &StoreTrial::finish, &StoreTrial::finish,
                                       &StoreTrial::retry,  &StoreTrial::prune,  &StoreTrial::reopen_file};
    now_ += std::chrono::seconds{1};
    (this->*events.at(below(events.size())))();
    compare();
  }

  /// Once every job is pruned, no row of any is left.
  void empty() {
    while (!with_state(State::running).empty()) finish();
    Pruned pruned{.more = true};
    while (pruned.more)
      pruned = store_->prune({.states = {final_states.begin(), final_states.end()}}, WallTime::max());
    REQUIRE((pruned.left.jobs == 0 && pruned.left.bytes == 0));
    jobs_.clear();
    reopen_file();
    store_.reset();
    Database database(folder_ + "/store");
    REQUIRE(database.value("SELECT (SELECT count(*) FROM submissions) + (SELECT count(*) FROM unfinished) + "
                           "(SELECT count(*) FROM marks) + "
                           "(SELECT count(*) FROM attempts) + (SELECT count(*) FROM environments)") == 0);
  }

 private:
  struct Known {
    Group* group = nullptr;
    State state = State::running;
    std::uint32_t attempts = 0;
    WallTime finished_at;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  Group& any_group() { return catalog_.group({cat('h', below(2)), "default", "", Uid{}, true}); }

  [[nodiscard]] std::vector<JobId> with_state(State state) const {
    std::vector<JobId> ids;
    for (const auto& [id, job] : jobs_) {
      if (job.state == state) ids.push_back(id);
    }
    return ids;
  }

  void submit() {
    Changes changes;
    Submission& row = *changes.submissions.emplace_back(std::make_shared<Submission>());
    Group& group = any_group();
    row = {.first = next_id_,
           .group = group.id,
           .options = "{}",
           .environment = std::make_shared<std::string>(cat(below(2))),
           .spec = std::make_shared<const Spec>(Spec{.group = &group})};
    for (std::size_t count = 1 + below(150); count > 0; --count, ++next_id_) {
      row.add(cat(next_id_));
      jobs_[next_id_].group = &group;
    }
    store_->commit(changes);
  }

  void finish() {
    Changes changes;
    State state = State::succeeded;
    const std::size_t gaps = 2 + below(200);
    for (const JobId id : with_state(State::running)) {
      if (below(gaps) == 0) continue;
      if (below(gaps) == 0) state = final_states.at(below(3));
      Known& job = jobs_.at(id) = {jobs_.at(id).group, state, jobs_.at(id).attempts + 1, now_};
      OutcomeRow* row = changes.outcomes.empty() ? nullptr : &changes.outcomes.back();
      if (row == nullptr || row->first + row->count != id || row->group != job.group->id ||
          row->state != state || row->count == jobs_per_row) {
        row = &changes.outcomes.emplace_back(OutcomeRow{
            .first = id, .group = job.group->id, .state = state, .finished_at = now_, .has_history = true});
      }
      ++row->count;
      Attempt{
          .number = job.attempts, .state = state, .started_at = now_, .finished_at = now_, .result = cat(id)}
          .pack(row->records);
    }
    store_->commit(changes);
  }

  void retry() {
    std::vector<JobId> ids;
    std::size_t expected = 0;
    for (auto& [id, job] : jobs_) {
      if (below(3) != 0) continue;
      ids.push_back(id);
      if (job.state <= State::succeeded) continue;
      job.state = State::running;
      ++expected;
    }
    REQUIRE(store_->reopen(ids, {}).size() == expected);
  }

  void prune() {
    const Selection selection{std::unordered_set{any_group().id}, {final_states.at(below(3))}};
    const WallTime before = now_ - std::chrono::seconds{below(5)};
    while (store_->prune(selection, before).more) {
    }
    std::erase_if(jobs_, [&](const auto& job) {
      return selection.groups->contains(job.second.group->id) && job.second.state == selection.states[0] &&
             job.second.finished_at < before;
    });
  }

  void reopen_file() {
    store_.reset();
    store_ = open_disk_store(folder_ + "/store");
    REQUIRE(store_->load(now_).next_id == next_id_);
    std::vector<JobId> unfinished;
    store_->each_unfinished([&](const Unfinished& jobs) {
      unfinished.insert(unfinished.end(), jobs.ids.begin(), jobs.ids.end());
    });
    REQUIRE(unfinished == with_state(State::running));
  }

  void compare() {
    std::vector<JobId> all;
    for (JobId id{1}; id <= next_id_; ++id) all.push_back(id);
    std::span<const JobId> ids = all;
    const std::vector<StoredJob> stored = store_->read(ids, gib);
    REQUIRE(std::ranges::equal(stored, jobs_, [](const StoredJob& job, const auto& known) {
      const bool has_ended = known.second.state != State::running;
      return job.id == known.first && job.args == cat(job.id) && job.group == known.second.group->id &&
             job.outcome.has_value() == has_ended &&
             job.earlier.size() + (has_ended ? 1 : 0) == known.second.attempts &&
             (!job.outcome || (job.outcome->state == known.second.state && job.outcome->result == job.args));
    }));

    const State state = final_states.at(below(3));
    const bool downward = below(2) == 0;
    std::vector<JobId> scanned;
    for (Page page{.resume = downward ? beyond_all_jobs : JobId{}}; page.resume;) {
      page = store_->scan({.states = {state}}, *page.resume, downward, 50);
      scanned.insert(scanned.end(), page.ids.begin(), page.ids.end());
    }
    if (downward) std::ranges::reverse(scanned);
    REQUIRE(scanned == with_state(state));
  }

  std::minstd_rand random_;
  std::string folder_;
  Catalog catalog_;
  std::unique_ptr<Store> store_;
  std::map<JobId, Known> jobs_;
  JobId next_id_{1};
  WallTime now_ = wall_now();
};

}  // namespace

TEST_CASE("the store reads back as a map of jobs would") {
  for (std::uint32_t seed = 1; seed <= 6; ++seed) {
    INFO("seed " << seed);
    StoreTrial trial(seed);
    for (int step = 0; step < 80; ++step) trial.step();
    trial.empty();
  }
}

}  // namespace poold
