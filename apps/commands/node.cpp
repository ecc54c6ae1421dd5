#include "actors/roles/node.hpp"

#include <unistd.h>

#include "actors/log.hpp"
#include "actors/shell/system.hpp"
#include "apps/cluster_file.hpp"
#include "apps/commands/commands.hpp"
#include "apps/console.hpp"
#include "apps/local_nodes.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

NodeEntry find_entry(const NodeCommand& command) {
  if (!command.listen.empty()) {
    return {parse_address(command.listen),
            {.name = command.name.empty() ? command.listen : command.name}};
  }
  if (command.config_file.empty())
    throw UsageError("give --config FILE --name NAME, or --listen HOST:PORT");
  std::string names;
  for (const NodeEntry& entry : read_cluster_file(command.config_file)) {
    if (entry.options.name == command.name) return entry;
    names += (names.empty() ? "" : ", ") + entry.options.name;
  }
  fail("{} has no node named {}; it has {}", command.config_file, command.name, names);
}

}  // namespace

void execute(const NodeCommand& command) {
  auto [address, options] = find_entry(command);
  options.device = command.device.value_or(options.device);
  options.threads = command.threads.value_or(options.threads);
  options.limit_bytes = command.memory_bytes.value_or(options.limit_bytes);
  if (!command.is_attached) enable_log();

  const std::unique_ptr<Device> device =
      open_device(options.device, options.threads, options.trusts_network);
  const std::unique_ptr<Runner> runner = make_thread_runner();
  System system(command.is_attached ? System::Mode::attached : System::Mode::real);
  address.port =
      system.publish(system.spawn(std::make_unique<Node>(options, *device, *runner)), address);
  print_result(fmt::format("{}{}\n", listening_prefix, address.text()));
  const DeviceInfo info = device->info();
  log_info(fmt::format(
      "node {} is up: {} ({}), threads: {}, free: {}", options.name, info.name, info.kind,
      info.threads,
      format_bytes(static_cast<double>(std::min(info.free_bytes, options.limit_bytes)))));
  for (;;) pause();
}

}  // namespace troupe
