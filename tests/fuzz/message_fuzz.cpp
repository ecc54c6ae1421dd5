#include <cstdlib>

#include "kernels/error.hpp"
#include "messages/messages.hpp"
#include "models/program.hpp"

/// What decodes must encode to a fixed point, and any spec must lower or be refused.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace troupe;
  try {
    const Message message = decode({reinterpret_cast<const char*>(data), size});
    const Bytes bytes = encode(message);
    if (encode(decode(bytes)) != bytes) std::abort();
    if (const auto* assignment = std::get_if<Assignment>(&message))
      lower(assignment->model, assignment->shard);
  } catch (const Error&) {
  }
  return 0;
}
