#pragma once

#include <deque>
#include <map>

#include "client/poolctl/failure.hpp"
#include "client/poolctl/line_reader.hpp"
#include "client/poolctl/link.hpp"
#include "client/poolctl/progress.hpp"
#include "client/poolctl/spool.hpp"

namespace poold::ctl {

struct MapPlan {
  /// The params of open_batch, and those of submit_many less its args and batch.
  JsonObject batch;
  JsonObject jobs;
  /// A line's args. Throws Invalid.
  std::function<std::string(std::string_view)> args_of;
  bool keep_order = false;
  bool detach = false;
  bool json = false;
};

/// Feeds lines to a batch, as fast as the queue takes them, and prints each job's output whole.
class MapRun {
 public:
  MapRun(Link& link, LineReader& input, MapPlan plan);

  /// Returns the exit status.
  int run();

 private:
  struct Item {
    std::size_t line_number = 0;
    std::string line;
    std::string args;
  };
  /// Jobs with consecutive ids, remembered so that a failure can name its line.
  struct Chunk {
    std::string lines;
    std::int64_t end = 0;
    std::int64_t unfinished = 0;
    std::vector<bool> finished;

    /// False if it was settled before.
    bool settle(std::int64_t index) {
      if (finished[static_cast<std::size_t>(index)]) return false;
      finished[static_cast<std::size_t>(index)] = true;
      --unfinished;
      return true;
    }
  };

  void work();
  void take_lines();
  void submit();
  /// A number for each id, which for the jobs that this run submitted is their own.
  std::int64_t number_of(JsonView id) const;
  void remember(std::int64_t first, std::size_t count);
  void take_reply(const Link::Event& event);
  void take_notification(const Link::Event& event);
  void print_finished(std::int64_t id, JsonView job);
  void stop_feeding(std::optional<Failure> why);
  int conclude();

  Link& link_;
  LineReader& input_;
  MapPlan plan_;
  std::string batch_;

  std::deque<Item> unsent_;
  std::size_t chunk_size_ = 4096;
  std::size_t in_flight_ = 0;
  Link::RequestId submit_id_{};
  /// What the ids of its jobs begin with, if their pool is shared.
  std::string id_prefix_;
  bool has_cut_output_ = false;
  bool is_feeding_ = true;
  bool is_closed_ = false;
  std::optional<Failure> input_failure_;

  std::int64_t submitted_ = 0;
  Counts counts_;
  std::map<std::int64_t, Chunk> chunks_;
  /// With keep_order: ranges of ids still to print, and the outcomes that wait their turn.
  std::deque<std::pair<std::int64_t, std::int64_t>> order_;
  std::map<std::int64_t, std::string> held_;
  Spool spool_;
  Progress progress_;
};

}  // namespace poold::ctl
