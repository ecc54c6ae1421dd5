// Usage: schema_driver bytes|sentencepiece, or schema_driver FOLDER VOCABULARY_SIZE END_TOKEN
// Answers each line {"schema", "walks", "texts", "timed"} with a line: random "answers", whether
// each text is "accepted", and the microseconds of each token of the timed text; or an "error".

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "engine/batching/steerer.hpp"
#include "kernels/error.hpp"
#include "tests/support/walks.hpp"

namespace troupe::test {
namespace {

template <class Work>
double microseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

OrderedJson answer(Walker& walker, const OrderedJson& request) {
  OrderedJson result{{"answers", OrderedJson::array()}, {"accepted", OrderedJson::array()}};
  std::shared_ptr<const Constraint> start;
  try {
    result["compile_us"] = microseconds([&] {
      start = walker.compiler.compile({.json = {&request.at("schema"), "schema"}});
    });
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
  auto point = start;
  for (const Token token : walker.tokenizer.encode(request.value("timed", ""), false)) {
    result["token_us"].push_back(microseconds([&] {
      if (!allows(point->allowed(), token)) fail("the timed text is not allowed");
      point = point->after(token);
    }));
  }
  for (int i = 0; i < request.value("walks", 0); ++i) {
    if (const auto text = walker.walk(start)) result["answers"].push_back(*text);
  }
  for (const std::string& text : request.value("texts", std::vector<std::string>()))
    result["accepted"].push_back(walker.accepts(start, text));
  return result;
}

}  // namespace
}  // namespace troupe::test

int main(int count, char** arguments) {
  using namespace troupe;
  const std::vector<std::string> given(arguments + 1, arguments + count);
  test::Walker walker =
      given.size() == 3
          ? test::Walker(Tokenizer(given[0]), std::stoul(given[1]), given[2])
          : test::Walker(test::json_tokenizer(given.at(0) == "sentencepiece"), 333, "<end>");
  // Writing an answer that is not UTF-8 throws.
  for (std::string line; std::getline(std::cin, line);)
    std::cout << test::answer(walker, parse_json<OrderedJson>(line, "request")) << std::endl;
}
