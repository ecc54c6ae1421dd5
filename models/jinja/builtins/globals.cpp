#include <ctime>
#include <utility>

#include "kernels/error.hpp"
#include "models/jinja/builtins/builtins.hpp"
#include "models/jinja/values/operators.hpp"
#include "models/jinja/values/print.hpp"

namespace troupe::jinja {
namespace {

// The limit of Jinja's sandbox.
constexpr std::size_t max_range = 100'000;

Value range(const Value& /*subject*/, Arguments& arguments) {
  if (arguments.positional.size() == 1)
    arguments.positional.insert(arguments.positional.begin(), 0);
  const auto [start, stop, step] = arguments.bind({{"start"}, {"stop"}, {"step", 1}});
  const std::int64_t end = stop.integer(), stride = step.integer();
  if (stride == 0) fail("the step of a range cannot be zero");
  Items numbers;
  for (std::int64_t number = start.integer(); stride > 0 ? number < end : number > end;) {
    if (numbers.size() == max_range) fail("a range is longer than the limit of {}", max_range);
    numbers.emplace_back(number);
    if (__builtin_add_overflow(number, stride, &number)) break;
  }
  return {std::move(numbers), Flavor::range};
}

Value dict(const Value& /*subject*/, Arguments& arguments) {
  return make_dict(arguments);
}

Value raise_exception(const Value& /*subject*/, Arguments& arguments) {
  fail("{:.2000}", to_string(arguments.bind({{"message"}})[0]).text());
}

Value strftime_now(const Value& /*subject*/, Arguments& arguments) {
  const Text pattern(arguments.bind({{"format"}})[0].text());
  spend(4 * pattern.size());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // Python's datetime.now() knows no zone, so %z and %Z print nothing.
  local.tm_isdst = -1;
  local.tm_zone = "";
  Text result(16 * pattern.size() + 64, '\0');
  result.resize(std::strftime(result.data(), result.size(), pattern.c_str(), &local));
  return result;
}

struct Joiner : Native {
  Value call(Arguments& arguments) override {
    arguments.expect_no_more();
    return std::exchange(used, true) ? separator : "";
  }

  Value separator;
  bool used = false;
};

Value joiner(const Value& /*subject*/, Arguments& arguments) {
  auto result = make<Joiner>();
  result->separator = to_string(arguments.bind({{"sep", ", "}})[0]);
  return result;
}

constexpr NamedBuiltin globals[] = {
    {"range", range},
    {"dict", dict},
    {"joiner", joiner},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
};

}  // namespace

Dict make_dict(Arguments& arguments) {
  Dict result;
  if (!arguments.positional.empty()) {
    const Value source = arguments.shift("source");
    if (source.is(Kind::dict)) {
      result = source.dict();
    } else {
      for (const Value& item : Iteration(source)) {
        const Iteration pair(item);
        if (pair.items().size() != 2) fail("a dict is made of pairs");
        spend(1);
        result.set(pair.items()[0], pair.items()[1]);
      }
    }
  }
  for (const auto& [name, value] : std::exchange(arguments.named, {})) result.set(name, value);
  arguments.expect_no_more();
  return result;
}

Builtin find_global(std::string_view name) {
  return find_builtin(globals, name);
}

}  // namespace troupe::jinja
