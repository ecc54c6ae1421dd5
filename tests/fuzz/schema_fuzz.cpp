#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "engine/grammar/compiler.hpp"
#include "kernels/error.hpp"
#include "tests/support/walks.hpp"

// Any schema is either refused with an Error, or leads without dead ends to JSON. Input that is not
// an object is tried as a pattern.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace troupe;
  static const test::Walker first_walker(test::json_tokenizer(false), 333, "<end>");
  const std::string text(reinterpret_cast<const char*>(data), size);
  std::shared_ptr<const Constraint> start;
  try {
    const auto schema = parse_json<OrderedJson>(
        text.starts_with('{') ? text : R"({"pattern": ")" + text + "\"}", "input");
    start = first_walker.compiler.compile({.json = {&schema, "input"}});
  } catch (const Error&) {
    return 0;
  }
  const auto answer = test::Walker(first_walker).walk(start, 100);
  if (answer && !Json::accept(*answer)) std::abort();
  return 0;
}
