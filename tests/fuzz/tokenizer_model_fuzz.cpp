#include <nlohmann/json.hpp>

#include "kernels/error.hpp"
#include "models/tokenizer/model_file.hpp"

/// The input is a tokenizer.model of either kind. Its translation must be printable as JSON.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    troupe::tokenizer::Tables tables;
    troupe::tokenizer::translate_model({reinterpret_cast<const char*>(data), size}, "file", tables)
        .dump();
  } catch (const troupe::Error&) {
  }
  return 0;
}
