// Python's jinja2, set up as transformers does, gives each of these results.

#include "tests/support/jinja.hpp"

namespace troupe::test {

BOOST_AUTO_TEST_SUITE(jinja_syntax)

BOOST_AUTO_TEST_CASE(block_tags_take_their_line_with_them) {
  check_renders("a\n  {% if true %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc");
  check_renders("  {# note #}\n\t{% set x = 1 %}\n  {{ x }}\n\n", "  1\n");
  check_renders("a {% if true %} b {% endif %} c", "a  b  c");
  check_renders("{{ 1 }}  {% if true %}\nb{% endif %}", "1  b");
  check_renders("a\r\n{% if true %}\r\nb\rc{% endif %}\r\n", "a\nb\nc");
}

BOOST_AUTO_TEST_CASE(signs_control_white_space) {
  check_renders("a \n {{- 1 -}} \n b \n{%- if true -%}\n c{% endif %} {#- x -#} d", "a1bcd");
  check_renders("a\n  {%+ if true +%}\nb{% endif %}", "a\n  \nb");
  check_renders("{{ 3 -}} {{ -1 }} {{- 2 }}", "3-12");
}

BOOST_AUTO_TEST_CASE(raw_blocks_and_lone_braces_are_text) {
  check_renders("{% raw %}\n{{ x }}{% if %}\n  {% endraw %}\nb", "\n{{ x }}{% if %}\nb");
  check_renders("{ {{ '}}' }} {{ {'a': {'b': 1}} }} }} {", "{ }} {'a': {'b': 1}} }} {");
  check_renders("{%- raw -%} a {%- endraw -%} b", "ab");
}

BOOST_AUTO_TEST_CASE(literals) {
  check_renders(R"({{ 'a\tb\x41\u00e9\U0001F600\101\q\'' "c" }})", "a\tbAé😀A\\q'c");
  check_renders("{{ 1_000 }} {{ 0x1F }} {{ 0b11 }} {{ 1.5e3 }} {{ 2E-2 }} {{ [[1, 2]].0.1 }}",
                "1000 31 3 1500.0 0.02 2");
  check_renders(
      "{{ true }} {{ False }} {{ none }} {{ () }} {{ (1,) }} {{ [1, 2,] }}"
      " {{ 1, 2 }}",
      "True False None () (1,) [1, 2] (1, 2)");
}

BOOST_AUTO_TEST_CASE(precedence) {
  check_renders(
      "{{ 1 + 2 * 3 ** 2 }} {{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ -3 | abs }}"
      " {{ 1 ~ 2 * 3 }}",
      "19 64 4 3 16");
  check_renders(
      "{{ not 1 == 2 }} {{ 1 < 2 < 2 }} {{ 0 or '' or 'c' }} {{ 1 and [] }}"
      " {{ 1 not in [2] }}",
      "True False c [] True");
  check_renders(
      "{{ 'a' + ' b ' | trim }} {{ not x is defined }}"
      " {{ 6 is divisibleby 3 and 1 }}",
      "ab True 1");
  check_renders("{{ 1 if false else 2 if false else 3 }}[{{ 1 if false }}]", "3[]");
}

BOOST_AUTO_TEST_CASE(branches) {
  check_renders(
      "{% for n in [1, 2, 3] %}{% if n == 1 %}a{% elif n == 2 %}b{% else %}"
      "c{% endif %}{% endfor %}",
      "abc");
}

BOOST_AUTO_TEST_CASE(loops) {
  check_renders(
      "{% for a, (b, c) in [(1, 'xy'), (2, 'zw')] %}{{ a }}{{ c }}{{ b }}"
      "{% endfor %}",
      "1yx2wz");
  check_renders(
      "{% for k in {'b': 1, 'a': 2} %}{{ k }}{% endfor %}{% for c in 'é😀' %}"
      "[{{ c }}]{% endfor %}",
      "ba[é][😀]");
  check_renders("{% for x in absent %}a{% else %}empty{% endfor %}", "empty");
  check_renders(
      "{% for n in range(9) %}{% if n is odd %}{% continue %}{% elif n > 4 %}"
      "{% break %}{% endif %}{{ n }}{% endfor %}",
      "024");
  check_renders("{% for n in [1] %}{% break %}{% else %}unfinished{% endfor %}", "unfinished");
  check_renders(
      "{% for n in [1, [2, [3]]] recursive %}"
      "{{ loop(n) if n is iterable else n * loop.depth }};{% endfor %}",
      "1;4;9;;;");
}

BOOST_AUTO_TEST_CASE(loop_variables) {
  check_renders(
      "{% for c in 'ab' %}"
      "{{ [loop.index, loop.index0, loop.revindex, loop.revindex0] }}{% endfor %}",
      "[1, 0, 2, 1][2, 1, 1, 0]");
  check_renders(
      "{% for n in range(6) if n is odd %}{{ loop.first }} {{ loop.last }}"
      " {{ loop.length }};{% endfor %}",
      "True False 3;False False 3;False True 3;");
  check_renders(
      "{% for c in 'abc' %}{{ loop.previtem }}<{{ loop.nextitem }}"
      "{{ loop.cycle(1, 2) }} {% endfor %}",
      "<b1 a<c2 b<1 ");
  check_renders("{% for c in 'aab' %}{{ loop.changed(c) }}{% endfor %}", "TrueFalseTrue");
}

BOOST_AUTO_TEST_CASE(a_loop_condition_sees_what_the_body_did) {
  check_renders(
      "{% set s = namespace(go=true) %}{% for n in [1, 2] if s.go %}{{ n }}"
      "{% set s.go = false %}{% endfor %}",
      "1");
}

BOOST_AUTO_TEST_CASE(only_a_namespace_carries_values_out_of_a_block) {
  check_renders(
      "{% set x = 1 %}{% for n in 'ab' %}{{ x }}{% set x = 2 %}{{ x }}{% endfor %}"
      "{{ x }}",
      "12121");
  check_renders(
      "{% if true %}{% set a, b = 1, 2 %}{% endif %}{% with a = 5, c = a %}"
      "{{ a + c }}{% endwith %}{{ a }}",
      "61");
  check_renders(
      "{% set s = namespace({'n': 1}) %}{% for n in [2, 3] %}"
      "{% set s.n = s.n * n %}{% endfor %}{{ s }}",
      "<Namespace {'n': 6}>");
  check_renders("{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}[{{ x }}]", "1[]");
}

BOOST_AUTO_TEST_CASE(macros) {
  check_renders(
      "{% macro f(a, b=a * 2, c=none) %}{{ [a, b, c] }}{% endmacro %}{{ f(1) }}"
      "{{ f(c=1, a=3) }}",
      "[1, 2, None][3, 6, 1]");
  check_renders("{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(3) | length }}", "4");
  check_renders(
      "{% macro f(a) %}{{ a is defined }}{{ late }}{{ n }}{% endmacro %}"
      "{% set late = 1 %}{% for n in [7] %}{{ f() }}{% endfor %}",
      "False1");
  check_renders(
      "{% macro f(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}"
      "{{ f(*[1, 2], **{'k': 3}) }}",
      "(2,){'k': 3}");
}

BOOST_AUTO_TEST_CASE(call_set_and_filter_blocks) {
  check_renders(
      "{% macro twice() %}{{ caller(1) }}{{ caller(2) }}{% endmacro %}"
      "{% call(n) twice() %}<{{ n }}>{% endcall %}",
      "<1><2>");
  check_renders(
      "{% set x | trim | upper %} a{{ 1 }} {% endset %}{% set y %}b{% endset %}"
      "{{ x ~ y }}",
      "A1b");
  check_renders("{% filter replace('a', 'b') | upper %}banana{% endfilter %}", "BBNBNB");
}

BOOST_AUTO_TEST_CASE(an_unknown_filter_under_a_false_condition_is_harmless) {
  check_renders("{% if false %}{{ 1 | nope }}{% endif %}{{ (1 is nope) if false else 2 }}", "2");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
