#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "kernels/error.hpp"
#include "models/tokenizer/detokenizer.hpp"
#include "models/tokenizer/utf8.hpp"

namespace {

/// A folder for this process's `tokenizer.json`.
struct Scratch {
  Scratch() {
    if (mkdtemp(folder.data()) == nullptr) std::abort();
  }
  ~Scratch() { std::filesystem::remove_all(folder); }

  std::string folder = std::filesystem::temp_directory_path() / "troupe-fuzz-XXXXXX";
};

void check_utf8(std::string_view text) try {
  troupe::tokenizer::require_utf8(text);
} catch (const troupe::Error&) {
  std::abort();
}

}  // namespace

/// The input is a line of text, then a `tokenizer.json`. The line's bytes also serve as token ids.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  static const Scratch scratch;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view line = input.substr(0, input.find('\n'));
  std::ofstream(scratch.folder + "/tokenizer.json") << input.substr(line.size());

  const troupe::Tokenizer tokenizer(scratch.folder);
  troupe::Detokenizer detokenizer(tokenizer, {});
  for (const char byte : line) check_utf8(detokenizer.push(byte % 32));
  for (const troupe::Token token : tokenizer.encode(line, true)) {
    check_utf8(detokenizer.push(token));
  }
  check_utf8(detokenizer.finish());
  return 0;
} catch (const troupe::Error&) {
  return 0;
}
