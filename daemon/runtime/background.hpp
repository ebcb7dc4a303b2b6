#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "daemon/runtime/loop.hpp"

namespace poold {

/// A thread for work that blocks, started on first use. Tasks run in order, and all run before it ends.
class Background : Pinned {
 public:
  /// `name` shows in ps and top.
  explicit Background(const char* name) : name_(name) {}
  ~Background() { join(); }

  /// From one thread at a time.
  void run(Callback task);
  void join();

 private:
  void serve();

  const char* name_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Callback> tasks_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace poold
