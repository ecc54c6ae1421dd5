#include "actors/roles/node.hpp"

#include <unistd.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "actors/log.hpp"
#include "actors/shell/system.hpp"
#include "actors/transport/sockets.hpp"
#include "apps/cluster_file.hpp"
#include "apps/commands/commands.hpp"
#include "apps/console.hpp"
#include "apps/key_file.hpp"
#include "apps/local_nodes.hpp"
#include "apps/signals.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

// Service managers and Kubernetes kill a process 30 s or more after SIGTERM.
constexpr std::chrono::seconds drain_timeout{25};
constexpr std::uint64_t most_default_cache_bytes = 64'000'000'000;

/// The one node that the command names, with the address to listen at.
ClusterFile find_own_entry(const NodeCommand& command) {
  if (!command.listen.empty()) {
    const NodeOptions options{.name = command.name.empty() ? command.listen : command.name};
    return {default_key_file, {{parse_address(command.listen), options}}};
  }
  if (command.config_file.empty())
    throw UsageError("give --config FILE --name NAME, or --listen HOST:PORT");
  ClusterFile cluster = read_cluster_file(command.config_file);
  std::string names;
  for (NodeEntry& entry : cluster.nodes) {
    if (entry.options.name != command.name) {
      names += (names.empty() ? "" : ", ") + entry.options.name;
      continue;
    }
    // A name often means loopback on its own machine, and a foreign address is a router's.
    if (!is_own_ip_address(entry.address.host)) {
      log_info(
          fmt::format("{} is no IP address of this machine, so the node listens on all of them",
                      entry.address.host));
      entry.address.host = every_interface;
    }
    return {cluster.key_file, {entry}};
  }
  fail("{} has no node named {}; it has {}", command.config_file, command.name, names);
}

/// Empty for a user with no home.
fs::path default_cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "troupe/weights"), {"HOME", ".cache/troupe/weights"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && value[0] == '/') return fs::path(value) / below;
  }
  return {};
}

/// At most a quarter of the disk. The folder need not exist yet.
std::uint64_t default_cache_bytes(const fs::path& folder) {
  std::error_code error;
  for (fs::path place = fs::absolute(folder, error);; place = place.parent_path()) {
    const fs::space_info disk = fs::space(place, error);
    if (!error) return std::min<std::uint64_t>(most_default_cache_bytes, disk.capacity / 4);
    if (!place.has_relative_path()) return 0;
  }
}

NodeOptions options_of(const NodeCommand& command, const NodeEntry& entry) {
  NodeOptions options = entry.options;
  options.device = command.device.value_or(options.device);
  options.threads = command.threads.value_or(options.threads);
  options.limit_bytes = command.memory_bytes.value_or(options.limit_bytes);
  if (options.limit_bytes == 0) throw UsageError("--memory must be more than 0");
  if (command.is_attached) return options;
  options.cache_folder =
      command.cache_folder.value_or(entry.cache_folder.value_or(default_cache_folder()));
  options.cache_bytes = command.cache_bytes.value_or(
      entry.cache_bytes.value_or(default_cache_bytes(options.cache_folder)));
  return options;
}

void exit_after(std::chrono::seconds delay) {
  std::thread([delay] {
    std::this_thread::sleep_for(delay);
    log_info(fmt::format("the node stops after {} s, though it is still in use", delay.count()));
    _exit(0);
  }).detach();
}

}  // namespace

void execute(const NodeCommand& command) {
  if (!command.is_attached) enable_log();
  const ClusterFile own = find_own_entry(command);
  const NodeOptions options = options_of(command, own.nodes[0]);
  const ClusterKey key =
      command.is_attached
          ? read_key(STDIN_FILENO)
          : read_key_file(command.key_file.empty() ? own.key_file.string() : command.key_file);

  const std::unique_ptr<Device> device =
      open_device(options.device, options.threads, options.trusts_network);
  std::unique_ptr<Runner> runner = make_thread_runner();
  std::promise<void> drained;
  const std::future<void> end = drained.get_future();
  System system(command.is_attached ? System::Mode::attached : System::Mode::real, key,
                command.node_timeout);
  const Handle node = system.spawn(std::make_unique<Node>(options, *device, *runner));

  const TerminationCatcher catcher([&] {
    exit_after(drain_timeout);
    call<Node>(node, [&](Node& role) { role.drain([&] { drained.set_value(); }); });
  });
  Address address = own.nodes[0].address;
  address.port = system.publish(node, address);
  print_result(fmt::format("{}{}\n", listening_prefix, address.text()));
  const DeviceInfo info = device->info();
  log_info(fmt::format(
      "node {} is up: {} ({}), threads: {}, free: {}", options.name, info.name, info.kind,
      info.threads,
      format_bytes(static_cast<double>(std::min(info.free_bytes, options.limit_bytes)))));

  end.wait();
  // A runner's last job still sends to an actor, so the system must outlast it.
  system.stop_actors();
  system.await_actors();
  runner.reset();
}

}  // namespace troupe
