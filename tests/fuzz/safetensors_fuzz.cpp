#include <cstdlib>

#include "kernels/error.hpp"
#include "models/checkpoint/safetensors.hpp"

/// The input is a header. A fuzzer would seldom guess the length that goes before it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::uint64_t header_bytes = size;
  const std::string file =
      std::string(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes) +
      std::string(data, data + size) + std::string(64, 0);
  const std::string_view whole = file;
  try {
    const troupe::WeightsFile parsed = troupe::parse_safetensors(whole, "file");
    for (const auto& [name, tensor] : parsed.tensors) {
      if (tensor.bytes.begin() < whole.end() - 64 || tensor.bytes.end() > whole.end()) std::abort();
    }
  } catch (const troupe::Error&) {
  }
  return 0;
}
