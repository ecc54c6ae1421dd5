#include "apps/local_nodes.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <mutex>

#include "actors/transport/descriptor.hpp"
#include "engine/planner.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

using Pipe = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::mutex workers_mutex;
std::vector<pid_t> workers;

/// A pipe from which the key can be read once. Unlike arguments, other users cannot look into it.
Descriptor pipe_holding(const ClusterKey& key) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot start a node: {}", std::strerror(errno));
  Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  const std::string text = format_key(key);
  if (write(writing.number(), text.data(), text.size()) < 0)
    fail("cannot start a node: {}", std::strerror(errno));
  return reading;
}

/// Runs this program again, and returns its stdout.
Pipe start_worker(std::vector<std::string> arguments, const Descriptor& input) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  arguments.insert(arguments.begin(), program);
  std::vector<char*> pointers(arguments.size() + 1);
  for (std::size_t index = 0; index < arguments.size(); ++index)
    pointers[index] = arguments[index].data();

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("cannot start a node: {}", std::strerror(errno));
  Pipe output(fdopen(ends[0], "r"), std::fclose);
  const std::lock_guard lock(workers_mutex);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Its own session keeps the terminal's Ctrl-C from it, which in a chat only ends an answer.
    setsid();
    dup2(input.number(), STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    // Asio does not mark the connections that an HTTP server has accepted meanwhile.
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    if (getppid() == parent) execv(program.c_str(), pointers.data());
    _exit(1);
  }
  close(ends[1]);
  if (child < 0) fail("cannot start a node: {}", std::strerror(errno));
  workers.push_back(child);
  return output;
}

Address read_address(const Pipe& output, const std::string& name) {
  char buffer[128] = "";
  if (std::fgets(buffer, sizeof buffer, output.get()) == nullptr)
    fail("node {} did not start", name);
  const std::string_view line(buffer, std::strcspn(buffer, "\n"));
  return parse_address(line.substr(listening_prefix.size()));
}

}  // namespace

LocalNodes::LocalNodes(const ModelSpec& model, const Placement& placement,
                       const ClusterKey& key) try {
  if (placement.nodes == 0) return;
  check_node_count(model, placement.nodes);
  // Workers take the GPUs in turn, and the CPU only if there is nothing else.
  std::vector<std::string> devices = find_devices(placement.device);
  if (devices.size() > 1) std::erase(devices, "cpu");
  std::vector<Pipe> outputs;
  for (std::size_t index = 0; index < placement.nodes; ++index) {
    std::vector<std::string> arguments{"node",
                                       "--listen",
                                       "127.0.0.1:0",
                                       "--name",
                                       name_of(index),
                                       "--device",
                                       devices[index % devices.size()],
                                       "--attached"};
    if (placement.threads != 0) arguments.push_back(fmt::format("--threads={}", placement.threads));
    outputs.push_back(start_worker(std::move(arguments), pipe_holding(key)));
  }
  for (const Pipe& output : outputs)
    addresses_.push_back(read_address(output, name_of(addresses_.size())));
} catch (...) {
  stop_all();
}

std::string LocalNodes::name_of(std::size_t index) {
  return fmt::format("n{}", index);
}

void LocalNodes::stop_all() {
  const std::lock_guard lock(workers_mutex);
  for (const pid_t worker : workers) kill(worker, SIGKILL);
  for (const pid_t worker : workers) waitpid(worker, nullptr, 0);
  workers.clear();
}

}  // namespace troupe
