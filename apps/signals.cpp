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
std::function<void()> catcher;

bool catch_interrupt() {
  const std::lock_guard lock(catcher_mutex);
  if (!catcher) return false;
  std::exchange(catcher, nullptr)();
  return true;
}

}  // namespace

void handle_signals(bool is_normal_end) {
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
  std::thread([=] {
    int number = 0;
    do {
      sigwait(&signals, &number);
    } while (number == SIGINT && catch_interrupt());
    if (is_normal_end) _exit(0);
    print_note("");
    print_note("troupe: interrupted");
    // The main thread is about to see its workers die, which is no news.
    close(STDERR_FILENO);
    LocalNodes::stop_all();
    _exit(1);
  }).detach();
}

InterruptCatcher::InterruptCatcher(std::function<void()> action) {
  const std::lock_guard lock(catcher_mutex);
  catcher = std::move(action);
}

InterruptCatcher::~InterruptCatcher() {
  const std::lock_guard lock(catcher_mutex);
  catcher = nullptr;
}

}  // namespace troupe
