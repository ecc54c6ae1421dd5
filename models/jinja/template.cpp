#include "models/jinja/template.hpp"

#include "kernels/error.hpp"
#include "models/jinja/interpreter.hpp"
#include "models/jinja/syntax/parser.hpp"
#include "models/jinja/values/characters.hpp"

namespace troupe::jinja {
namespace {

constexpr std::size_t max_source_mib = 2;

// Runs an action that keeps a line number up to date, and puts that line before any error.
template <class Action>
auto locating_errors(std::string_view origin, Action action) {
  int line = 1;
  try {
    return action(line);
  } catch (const Error& error) {
    fail("{}, line {}: {}", origin, line, error.what());
  }
}

}  // namespace

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  if (source.size() > max_source_mib << 20) {
    fail("{} is larger than the limit of {} MiB", origin_, max_source_mib);
  }
  if (!is_utf8(source)) fail("{} is not valid UTF-8", origin_);
  body_ = locating_errors(
      origin_, [&](int& line) { return std::make_shared<const Body>(parse(source, line)); });
}

std::string Template::render(const std::function<Dict()>& variables, const Limits& limits) const {
  const Budget budget(limits);
  const Dict given = variables();
  return locating_errors(
      origin_, [&](int& line) { return std::string(Interpreter(line).render(*body_, given)); });
}

}  // namespace troupe::jinja
