#include "daemon/runtime/background.hpp"

namespace poold {

void Background::run(Callback task) {
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Background::join() {
  if (!thread_.joinable()) return;
  run([this] { ending_ = true; });
  thread_.join();
  ending_ = false;
}

void Background::serve() {
  ::pthread_setname_np(::pthread_self(), name_);
  while (!ending_) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !tasks_.empty(); });
    const Callback task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace poold
