#include "models/families/family.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace troupe {
namespace {

// The first conversions of Llama 1 wrote LLaMAForCausalLM.
bool equal_but_for_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](unsigned char one, unsigned char other) {
    return std::tolower(one) == std::tolower(other);
  });
}

}  // namespace

const Family& find_family(const Settings& config) {
  const auto type = config.get<std::string>("model_type");
  const auto classes = config.find<std::vector<std::string>>("architectures");
  std::vector<std::string_view> known;
  for (const Family* family : {&llama_family, &mistral_family, &qwen2_family, &qwen3_family}) {
    known.push_back(family->model_type);
    if (family->model_type != type) continue;
    if (classes && !classes->empty() &&
        !equal_but_for_case(classes->front(), family->architecture)) {
      config.refuse("architectures", fmt::format("is not supported; a {} model must be a {}", type,
                                                 family->architecture));
    }
    return *family;
  }
  config.refuse("model_type",
                fmt::format("{}is not a supported architecture; known are {}",
                            classes ? fmt::format("({}) ", fmt::join(*classes, ", ")) : "",
                            fmt::join(known, ", ")));
}

}  // namespace troupe
