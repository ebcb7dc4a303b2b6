// Preloaded into a daemon, this sets its wall clock CLOCK_SHIFT seconds ahead of the machine's.

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

namespace {

long shift() {
  const char* text = std::getenv("CLOCK_SHIFT");
  return text == nullptr ? 0 : std::strtol(text, nullptr, 10);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  if (clock == CLOCK_REALTIME) time->tv_sec += shift();
  return result;
}

extern "C" int timerfd_settime(int fd, int flags, const itimerspec* value, itimerspec* old) noexcept {
  itimerspec real = *value;
  if ((flags & TFD_TIMER_CANCEL_ON_SET) != 0 && real.it_value.tv_sec > 0) real.it_value.tv_sec -= shift();
  return static_cast<int>(::syscall(SYS_timerfd_settime, fd, flags, &real, old));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
