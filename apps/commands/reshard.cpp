#include "models/reshard/reshard.hpp"

#include <fmt/format.h>

#include <atomic>
#include <csignal>

#include "apps/commands/commands.hpp"
#include "apps/console.hpp"
#include "apps/inputs.hpp"
#include "apps/signals.hpp"
#include "kernels/error.hpp"

namespace troupe {

void execute(const ReshardCommand& command) {
  const std::filesystem::path input = fetch_model(command.model, ModelParts::all);
  std::optional<CheckpointFormat> format;
  if (command.format)
    format = command.format == "meta" ? CheckpointFormat::meta : CheckpointFormat::safetensors;

  // Past `ulimit -f`, a write then fails with an error.
  std::signal(SIGXFSZ, SIG_IGN);
  std::atomic<bool> is_interrupted = false;
  const TerminationCatcher catcher([&] { is_interrupted = true; });
  ProgressLine line;
  const Resharded result = reshard(input, command.output, command.shards, format,
                                   [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
                                     if (is_interrupted) fail("interrupted; nothing was written");
                                     line.show("resharding", done_bytes, total_bytes);
                                   });
  line.erase();
  const char* written = result.format == CheckpointFormat::meta ? "meta" : "safetensors";
  print_note(fmt::format("wrote {} to {}, as {} {} shard{}",
                         format_bytes(static_cast<double>(result.weight_bytes)), command.output,
                         command.shards, written, command.shards == 1 ? "" : "s"));
  if (!command.json) return;
  // The files' names are Troupe's own, and need no escaping.
  print_result(fmt::format(R"({{"format":"{}","shards":{},"weight_bytes":{},"files":["{}"]}}{})",
                           written, command.shards, result.weight_bytes,
                           fmt::join(result.files, R"(",")"), '\n'));
}

}  // namespace troupe
