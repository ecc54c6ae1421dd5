#include "apps/signals.hpp"

#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "apps/console.hpp"
#include "apps/local_nodes.hpp"

namespace troupe {
namespace {

std::mutex catcher_mutex;
std::function<void()> on_interrupt;
std::function<void()> on_termination;

void set_action(std::function<void()>& slot, std::function<void()> action) {
  const std::lock_guard lock(catcher_mutex);
  slot = std::move(action);
}

bool catch_signal(int number) {
  const std::lock_guard lock(catcher_mutex);
  std::function<void()>& action = number == SIGINT && on_interrupt ? on_interrupt : on_termination;
  if (number == SIGHUP || !action) return false;
  std::exchange(action, nullptr)();
  return true;
}

void report_bus_error(int /*number*/) {
  constexpr std::string_view text =
      "troupe: a model file shrank or became unreadable while it was being read; try again\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, text.data(), text.size());
  _exit(1);
}

}  // namespace

void handle_signals(bool is_node) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup ignores SIGHUP, and must go on working.
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  if (!is_node) std::signal(SIGBUS, report_bus_error);
  std::thread([=] {
    int number = 0;
    do {
      sigwait(&signals, &number);
    } while (catch_signal(number));
    if (is_node) _exit(0);
    print_note("");
    print_note("troupe: interrupted");
    // The main thread is about to see its workers die, which is no news.
    close(STDERR_FILENO);
    LocalNodes::stop_all();
    _exit(1);
  }).detach();
}

InterruptCatcher::InterruptCatcher(std::function<void()> action) {
  set_action(on_interrupt, std::move(action));
}

InterruptCatcher::~InterruptCatcher() {
  set_action(on_interrupt, nullptr);
}

TerminationCatcher::TerminationCatcher(std::function<void()> action) {
  set_action(on_termination, std::move(action));
}

TerminationCatcher::~TerminationCatcher() {
  set_action(on_termination, nullptr);
}

}  // namespace troupe
