#include <cstdint>
#include <cstdlib>

#include "kernels/error.hpp"
#include "models/jinja/template.hpp"
#include "models/jinja/values/characters.hpp"

namespace {

using namespace troupe::jinja;

Dict variables() {
  Dict message;
  message.set("role", "user");
  message.set("content", " <think>é東😀</think>\nHi, {0} %s ");
  Dict all;
  all.set("messages", Items{message, message});
  all.set("x", Items{1, -2.5, true, Value::none(), "a", message});
  return all;
}

}  // namespace

// Any source either fails with an Error or renders, within its limits, to valid UTF-8.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const Template parsed({reinterpret_cast<const char*>(data), size}, "input");
    if (!is_utf8(parsed.render(variables, {.steps = 20'000, .memory_mib = 4}))) std::abort();
  } catch (const troupe::Error&) {
    return 0;
  }
  return 0;
}
