#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "apps/commands/commands.hpp"
#include "apps/console.hpp"
#include "apps/signals.hpp"

int main(int count, char** arguments) {
  using namespace troupe;
  // Otherwise a socket could take the number of a closed stdin, stdout or stderr.
  int spare = 0;
  while (spare >= 0 && spare <= STDERR_FILENO) spare = open("/dev/null", O_RDWR);
  close(spare);
  // By default each chunk and activation message would be mapped, faulted in and unmapped anew.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  try {
    const std::optional<Command> command = parse_command_line(count, arguments);
    if (!command) return 0;
    handle_signals(std::holds_alternative<NodeCommand>(*command));
    std::visit([](const auto& chosen) { execute(chosen); }, *command);
    return 0;
  } catch (const UsageError& error) {
    print_note(std::string("troupe: ") + error.what() + "; see troupe --help");
    return 2;
  } catch (const std::bad_alloc&) {
    print_note("troupe: out of memory; free some, or raise the process's limit (ulimit -v)");
    return 1;
  } catch (const std::exception& error) {
    print_note(std::string("troupe: ") + error.what());
    return 1;
  }
}
