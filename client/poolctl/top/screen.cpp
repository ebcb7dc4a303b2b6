#include "client/poolctl/top/screen.hpp"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <csignal>

#include "client/poolctl/failure.hpp"
#include "client/poolctl/terminal.hpp"

namespace poold::ctl {
namespace {

termios settings_before{};

void take_over() {
  ::tcgetattr(STDIN_FILENO, &settings_before);
  termios settings = settings_before;
  settings.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  settings.c_cc[VMIN] = 1;
  settings.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &settings);
  // The other screen, no cursor, no wrapping.
  std::ignore = write_all(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l\x1b[?7l");
}

/// Safe in a signal handler.
void hand_back() {
  std::ignore = write_all(STDOUT_FILENO, "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l");
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &settings_before);
}

void hand_back_and_die(int number) {
  hand_back();
  std::ignore = ::raise(number);
}

/// An arrow becomes one character, and other sequences none, so that their letters are not taken for keys.
std::string without_sequences(std::string_view bytes) {
  std::string keys;
  while (!bytes.empty()) {
    std::size_t length = 1;
    if (bytes.starts_with("\x1b[") || bytes.starts_with("\x1bO")) {
      length = std::min(bytes.find_first_not_of("0123456789;", 2), bytes.size() - 1) + 1;
      if (bytes[length - 1] == 'A') keys += Screen::up;
      if (bytes[length - 1] == 'B') keys += Screen::down;
    } else {
      keys += bytes.front();
    }
    bytes.remove_prefix(length);
  }
  return keys;
}

}  // namespace

Screen::Screen() : news_(checked_fd(::epoll_create1(EPOLL_CLOEXEC), "cannot watch the terminal")) {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGINT, SIGTSTP, SIGCONT, SIGWINCH}) sigaddset(&awaited, number);
  ::sigprocmask(SIG_BLOCK, &awaited, nullptr);
  signals_ = checked_fd(::signalfd(-1, &awaited, SFD_CLOEXEC), "cannot watch for signals");
  for (const int fd : {signals_.get(), STDIN_FILENO}) {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    ::epoll_ctl(news_.get(), EPOLL_CTL_ADD, fd, &event);
  }
  take_over();
  struct sigaction last_deed{};
  last_deed.sa_handler = hand_back_and_die;
  last_deed.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGUSR1, SIGUSR2, SIGALRM})
    ::sigaction(number, &last_deed, nullptr);
}

Screen::~Screen() {
  hand_back();
}

Screen::Size Screen::size() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? Size{size.ws_col, size.ws_row}
                                                                           : Size{};
}

std::string Screen::take_keys() {
  epoll_event event{};
  if (::epoll_wait(news_.get(), &event, 1, 0) != 1) return {};
  if (event.data.fd == STDIN_FILENO) {
    std::array<char, 256> bytes{};
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count <= 0) throw Failure(Exit::reader_gone, "");
    return without_sequences({bytes.data(), static_cast<std::size_t>(count)});
  }
  signalfd_siginfo signal{};
  std::ignore = ::read(signals_.get(), &signal, sizeof signal);
  if (signal.ssi_signo == SIGINT) throw Failure(Exit::interrupted, "");
  if (signal.ssi_signo == SIGTSTP) {
    hand_back();
    std::ignore = ::raise(SIGSTOP);
    take_over();
  }
  return {};
}

void Screen::draw(std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  lines.resize(size().rows);
  std::string frame;
  for (std::size_t row = 0; row < lines.size(); ++row)
    append_all(frame, "\x1b[", row + 1, ";1H\x1b[2K", lines[row]);
  print(frame);
}

}  // namespace poold::ctl
