#include "tests/support/jinja.hpp"

namespace troupe::test {
namespace {

// Small enough that reaching them is quick.
constexpr jinja::Limits tight{.steps = 200'000, .memory_mib = 4};

void check_error(const std::string& source, std::string_view part) {
  BOOST_TEST_INFO(source.substr(0, 200));
  CHECK_FAILS(render_jinja(source, tight), part);
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

// A template that assigns `step` to s.v many times, and then runs `finish`.
std::string iterated(std::string_view start, std::string_view step, int times,
                     std::string_view finish = "") {
  return fmt::format(
      "{{% set s = namespace(v={}) %}}{{% for i in range({}) %}}{{% set s.v = {} %}}{{% endfor "
      "%}}{}",
      start, times, step, finish);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(jinja_errors)

BOOST_AUTO_TEST_CASE(errors_give_the_line) {
  check_error("a\n{# b\nc #}\n{{ 1 +\n }}", "sample, line 5: expected an expression, not '}}'");
  check_error("{{ 'a\nb' -}}\n\n{{ x.y }}", "sample, line 4: 'x' is undefined");
  check_error("{% macro f() %}\n{{ 1 / 0 }}{% endmacro %}\n{{ f() }}", "line 2: division by zero");
  check_error("{% macro f() %}a{% endmacro %}\n{{ f() + 1 }}", "line 2: cannot add str and int");
  check_error("\r\n{{ raise_exception('No system role') }}", "line 2: No system role");
}

BOOST_AUTO_TEST_CASE(syntax_errors_say_what_is_wrong) {
  check_error("{% if a %}", "expected 'endif', not the end of the template");
  check_error("{% for a in b %}{% endif %}", "'endfor' is missing");
  check_error("{% include 'other' %}", "the tag 'include' is unknown");
  check_error("{{ 1", "expected '}}'");
  check_error("{{ [1 2] }}", "expected ',' or ']'");
  check_error("{{ 'a }}", "no closing quote");
  check_error("{# a", "no closing '#}'");
  check_error("{% raw %}", "no 'endraw'");
  check_error("{{ a ? b }}", "unexpected character '?'");
  check_error(R"({{ '\u12' }})", "invalid escape");
  check_error("{% set 1 = 2 %}", "can be assigned to");
  check_error("{% for a in b %}{% macro f() %}{% break %}", "'break' is outside a loop");
  check_error("\xFF", "sample is not valid UTF-8");
}

BOOST_AUTO_TEST_CASE(unknown_filters_and_tests_fail_by_name) {
  check_error("{% for a in [] %}\n{{ a | nope }}{% endfor %}",
              "2: there is no filter named 'nope'");
  check_error("{% if true %}{{ 1 is nope }}{% endif %}", "no test named 'nope'");
  check_error("{{ [1] | map('nope') | list }}", "no filter named 'nope'");
  check_error("{{ 'a'.nope() }}", "'nope' is undefined");
}

BOOST_AUTO_TEST_CASE(wrong_types_and_arguments_fail_as_in_python) {
  check_error("{{ 'a' + {}.content }}", "'content' is undefined");
  check_error("{{ 'a' + [] }}", "cannot add str and list");
  check_error("{{ 1 < 'a' }}", "cannot compare int and str");
  check_error("{% for a in none %}{% endfor %}", "not None");
  check_error("{{ [1] | select | length }}", "not generator");
  check_error("{{ x | tojson }}", "'x' is undefined");
  check_error("{% set a, b = [1] %}", "cannot unpack 1 values into 2 names");
  check_error("{% set d = {} %}{% set d.a = 1 %}", "expected a namespace");
  check_error("{{ [].append(1) }}", "may not change a list");
  check_error("{{ 'a'.split('') }}", "separator is empty");
  check_error("{{ 'a' | replace('a') }}", "'new' is missing");
  check_error("{% macro f() %}{% endmacro %}{{ f(a=1) }}", "unexpected argument 'a'");
  check_error("{% macro f() %}{% endmacro %}{{ f(1) }}", "at most 0 arguments");
  check_error("{{ '{} {}'.format(1) }}", "more fields than arguments");
}

BOOST_AUTO_TEST_CASE(a_macro_or_loop_that_outlives_its_block_is_refused) {
  check_error(iterated("0", "loop", 1, "{{ s.v([]) }}"), "only a running loop");
  check_error(
      "{% set s = namespace() %}{% with %}{% macro f() %}{% endmacro %}{% set s.f = f %}"
      "{% endwith %}{{ s.f() }}",
      "'f' is called after its block ended");
}

BOOST_AUTO_TEST_CASE(the_size_and_nesting_of_a_source_are_limited) {
  check_error(std::string(3 << 20, 'a'), "limit of 2 MiB");
  for (const char* opener : {"(", "[", "-", "not ", "f("}) {
    check_error("{{ " + repeated(opener, 5000), "nesting is deeper than the limit");
  }
  check_error(repeated("{% if a %}", 5000), "nesting is deeper than the limit");
  check_error("{{ 1" + repeated("+1", 5000) + " }}", "limit of 500 operations");
}

BOOST_AUTO_TEST_CASE(recursion_is_limited) {
  check_error("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion limit");
  check_error("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion limit");
  check_error(iterated("0", "s", 1, "{{ s }}"), "recursion limit");
  check_error(iterated("[]", "[s.v]", 1000), "nests deeper than the limit");
  check_renders("{% macro f(n) %}{{ f(n - 1) if n else 'end' }}{% endmacro %}{{ f(200) }}", "end");
}

BOOST_AUTO_TEST_CASE(work_is_limited) {
  check_error("{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}",
              "steps");
  check_error(
      iterated("([], [])", "([s.v[0], s.v[0]], [s.v[1], s.v[1]])", 80, "{{ s.v[0] == s.v[1] }}"),
      "steps");
  check_error("{{ range(100001) }}", "limit of");
  check_error("{{ 2 ** 64 }}", "does not fit in 64 bits");
}

BOOST_AUTO_TEST_CASE(memory_is_limited) {
  check_error("{{ 'ab' * 2 ** 62 }}", "memory limit of 4 MiB");
  check_error("{{ '{:99999999}'.format(1) }}", "memory limit");
  check_error(iterated("'a'", "s.v + s.v", 80), "memory limit");
  check_error(iterated("[0]", "s.v + s.v", 80), "memory limit");
}

// Copying or scanning the string at each pass would take some 30 times the steps allowed here.
BOOST_AUTO_TEST_CASE(building_and_indexing_a_string_take_linear_work) {
  const std::string source = iterated("''", "s.v + 'é' * 10 ~ s.v[-1:]", 50'000, "{{ s.v[-1] }}");
  BOOST_TEST(render_jinja(source, {.steps = 10'000'000}) == "é");
}

BOOST_AUTO_TEST_CASE(a_long_chain_of_namespaces_is_freed_without_recursion) {
  check_renders(iterated("0", "namespace(next=s.v)", 100'000, "done"), "done");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
