// Python's jinja2, set up as transformers does, gives each of these results.

#include "tests/support/jinja.hpp"

namespace troupe::test {

BOOST_AUTO_TEST_SUITE(jinja_values)

BOOST_AUTO_TEST_CASE(arithmetic_follows_python) {
  check_renders(
      "{{ 7 / 2 }} {{ 4 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7.5 % -2 }}"
      " {{ 7.5 // 2 }} {{ 2 ** -1 }}",
      "3.5 2.0 -4 2 -0.5 3.0 0.5");
  check_renders("{{ true + 1 }} {{ 'ab' * 2 }} {{ 2 * [0] }} {{ 'a' * -1 }} {{ (1,) + (2,) }}",
                "2 abab [0, 0]  (1, 2)");
}

BOOST_AUTO_TEST_CASE(comparisons_follow_python) {
  check_renders(
      "{{ 1 == 1.0 == true }} {{ [1] == (1,) }}"
      " {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }}",
      "True False True");
  check_renders(
      "{{ 'é' > 'z' }} {{ [1, 2] < [1, 3] }} {{ [1] >= [1, 0] }} {{ 'b' in 'abc' }}"
      " {{ 'a' in {'a': 0} }}",
      "True True False True True");
}

BOOST_AUTO_TEST_CASE(values_print_as_in_python) {
  check_renders("{{ [1.0, 0.1, 1e16, 1e15, 1e-5, -0.0, none, true, absent] }}",
                "[1.0, 0.1, 1e+16, 1000000000000000.0, 1e-05, -0.0, None, True, Undefined]");
  check_renders(R"({{ ["it's", 'a"b', '\'"\\', '\n\x00\x7f\xa0é\u200b😀'] }})",
                R"(["it's", 'a"b', '\'"\\', '\n\x00\x7f\xa0é\u200b😀'])");
  check_renders("{{ {'a': (1, 2), 3: {} } }}", "{'a': (1, 2), 3: {}}");
}

BOOST_AUTO_TEST_CASE(undefined_is_empty_and_false) {
  check_renders(
      "[{{ x }}{{ {}.a }}{{ [][0] }}{{ none.a }}{{ 'a' ~ x }}] {{ x | length }}"
      " {{ not x }} {{ 1 in x }}",
      "[a] 0 True False");
  check_renders(
      "{{ x == y }} {{ x is none }} {{ x | default('d') }} {{ '' | default('d') }}"
      " {{ '' | d('d', true) }}",
      "True False d  d");
}

BOOST_AUTO_TEST_CASE(a_dot_prefers_methods_and_brackets_prefer_items) {
  check_renders(
      "{% set d = {'items': 1} %}{{ d['items'] }} {{ d.items is callable }}"
      " {{ {}['items'] is defined }}",
      "1 True True");
  check_renders("{{ {'a': 1} | attr('a') is defined }}", "False");
}

BOOST_AUTO_TEST_CASE(strings_are_indexed_by_character) {
  check_renders(
      "{% set s = 'aé東😀z' %}{{ s | length }} {{ s[3] }} {{ s[-3] }} {{ s[1:-1] }}"
      " {{ s[::-2] }} {{ s.find('z') }}",
      "5 😀 東 é東😀 z東a 4");
  check_renders(
      "{% set s = ('é' * 99 ~ '東x' * 99)[50:] %}{{ s | length }} {{ s[48:52] }}"
      " {{ s[-1] }} {{ s.rfind('é') }}",
      "247 é東x東 x 48");
}

BOOST_AUTO_TEST_CASE(slices) {
  check_renders(
      "{% set l = [0, 1, 2, 3] %}{{ l[1:] }} {{ l[:-9] }} {{ l[::-1] }}"
      " {{ l[9:0:-2] }} {{ l[::99] }} {{ l[3:1] }}",
      "[1, 2, 3] [] [3, 2, 1, 0] [3, 1] [0] []");
}

BOOST_AUTO_TEST_CASE(growing_a_string_leaves_its_sharers_alone) {
  check_renders(
      "{% set a = 'x' + 'é' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a }}"
      " {{ b }} {{ c }} {{ b + b }}",
      "xé xé1 xé2 xé1xé1");
}

BOOST_AUTO_TEST_CASE(splitting_and_stripping) {
  check_renders(R"({{ ' a \u3000b\n'.split() }} {{ 'a,,b'.split(',') }})"
                " {{ ' a b c '.split(none, 1) }}",
                "['a', 'b'] ['a', '', 'b'] ['a', 'b c ']");
  check_renders(
      "{{ 'a.b.c'.rsplit('.', 1) }} {{ ' a b c '.rsplit(maxsplit=1) }}"
      R"( {{ 'a\r\nb\n\nc'.splitlines() }})",
      "['a.b', 'c'] [' a b', 'c'] ['a', 'b', '', 'c']");
  check_renders(
      "{{ 'a=b=c'.partition('=') }} {{ 'a=b=c'.rpartition('=') }}"
      " {{ 'a'.rpartition('=') }}",
      "('a', '=', 'b=c') ('a=b', '=', 'c') ('', '', 'a')");
  check_renders(R"({{ 'éèaé'.strip('é') }} {{ ' a '.lstrip() }}|{{ ' a\xa0'.rstrip() }})"
                "|{{ 'aab'.removeprefix('a') }} {{ 'ab'.removesuffix('b') }}",
                "èa a | a|ab a");
}

BOOST_AUTO_TEST_CASE(searching_and_replacing) {
  check_renders(
      "{{ 'abc'.startswith(('x', 'ab')) }} {{ 'abc'.endswith('b', 0, 2) }}"
      " {{ 'abab'.find('a', 1) }} {{ 'a'.find('z') }}",
      "True True 2 -1");
  check_renders(
      "{{ 'aaaa'.count('aa') }} {{ 'abab'.rindex('a') }}"
      " {{ 'aaa'.replace('a', 'b', 2) }} {{ 'éa'.replace('', '-') }}",
      "2 2 bba -é-a-");
}

BOOST_AUTO_TEST_CASE(case_and_padding) {
  check_renders("{{ 'straße' | upper }} {{ 'ΟΔΟΣ É' | lower }} {{ 'éCOLE' | capitalize }}",
                "STRASSE οδος é École");
  check_renders(R"({{ "it's a-b" | title }} {{ "it's a-b".title() }})", "It's A-B It'S A-B");
  check_renders(
      "{{ 'é'.center(4, '*') }} {{ 'é'.ljust(2, '.') }} {{ 'é'.rjust(2) }}"
      " {{ '-7'.zfill(4) }} [{{ 'ab' | center(5) }}]",
      "*é** é.  é -007 [  ab ]");
  check_renders(
      "{{ ['12'.isdigit(), ''.isalpha(), 'é1'.isalnum(), ' '.isspace(), 'A1'.isupper(), "
      "'é'.isascii()] }}",
      "[True, False, True, True, True, False]");
}

BOOST_AUTO_TEST_CASE(formatting) {
  check_renders("{{ '%s|%5.2f|%-3d|%03d|%x|%r|%%' % ('é', 3.14159, 7, -7, 255, 'a') }}",
                "é| 3.14|7  |-07|ff|'a'|%");
  check_renders("{{ '%(a)s' % {'a': 1} }} {{ '%s, %.1s' | format([1], 'éa') }}", "1 [1], é");
  check_renders(
      "{{ '{}{{}}{:>3}|{:*^5}|{:+.1e}|{:,}|{:.0%}"
      "'.format(none, 'é', 1, 1500.0, 1234567, 0.5) }}",
      "None{}  é|**1**|+1.5e+03|1,234,567|50%");
  check_renders("{{ '{1}{0}{k!r} {0:04d}'.format(1, 2, k='v') }} {{ '-'.join(['a', 'b']) }}",
                "21'v' 0001 a-b");
}

BOOST_AUTO_TEST_CASE(dict_and_list_methods) {
  check_renders(
      "{% set d = dict([('a', 1)], b=2) %}{{ d.get('a') }} {{ d.get('z') }}"
      " {{ d.get('z', 0) }} {{ d.keys() | list }}",
      "1 None 0 ['a', 'b']");
  check_renders(
      "{% set d = {'a': 1} %}{{ d.values() | list }} {{ d.items() | list }}"
      " {{ [1, 2, 1].count(1) }} {{ [1, 2].index(2) }}",
      "[1] [('a', 1)] 2 1");
  check_renders(
      "{% set d = dict(range(40) | batch(2)) %}{{ d[0] }} {{ d[38.0] }}"
      " {{ 39 in d }}",
      "1 39 False");
}

BOOST_AUTO_TEST_CASE(tojson_is_that_of_transformers) {
  check_renders(R"({{ {'b': [1, 2.0, none, true], 'a': '<é>"\n\x01', 3: ()} | tojson }})",
                R"({"b": [1, 2.0, null, true], "a": "<é>\"\n\u0001", "3": []})");
  check_renders("{{ {'a': [1, {}], 'b': []} | tojson(indent=2) }}",
                "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n}");
  check_renders(
      "{{ {'b': 1, 'a': 'é😀'} | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) "
      "}}",
      R"({"a":"\u00e9\ud83d\ude00","b":1})");
}

BOOST_AUTO_TEST_CASE(only_markup_escapes) {
  check_renders(
      "{{ '<' | safe + '<' }} {{ '<' | safe ~ '<' }} {{ '<&>' | e | e }}"
      " {{ '<' + '&' }}",
      "<&lt; << &lt;&amp;&gt; <&");
}

BOOST_AUTO_TEST_CASE(number_filters) {
  check_renders(
      "{{ ' 42 ' | int }} {{ '4.9' | int }} {{ 'x' | int(-1) }}"
      " {{ 'ff' | int(base=16) }} {{ none | int }} {{ '1e2' | float }}",
      "42 4 -1 255 0 100.0");
  check_renders(
      "{{ 2.5 | round }} {{ 2.675 | round(2) }} {{ 1.21 | round(1, 'ceil') }}"
      " {{ 1250 | round(-2) }} {{ -1.5 | abs }}",
      "2.0 2.67 1.3 1200 1.5");
}

BOOST_AUTO_TEST_CASE(text_filters) {
  check_renders(R"({{ 'a\n\nb\n' | indent(2) }})"
                R"(|{{ 'a\n\nb' | indent('>', first=true, blank=true) }})",
                "a\n\n  b\n|>a\n>\n>b");
  check_renders(
      "{{ 'one two three four' | truncate(12, leeway=0) }}"
      " {{ 'one, two_2' | wordcount }} {{ 121 | replace(1, 3) }}",
      "one two... 2 323");
}

BOOST_AUTO_TEST_CASE(sequence_filters) {
  check_renders(
      "{{ [3, 1] | first }} {{ 'ab' | last }} {{ [] | first }} {{ 'aé' | reverse }}"
      " {{ [1, 2] | reverse | join('-') }}",
      "3 b  éa 2-1");
  check_renders(
      "{{ ['b', 'A', 'a'] | sort }} {{ ['b', 'A', 'a'] | unique | list }}"
      " {{ [2, 3] | min }} {{ [2, 3] | max }} {{ [2, 3] | sum }}",
      "['A', 'a', 'b'] ['b', 'A'] 2 3 5");
  check_renders(
      "{{ {'b': 1, 'A': 2} | dictsort }}"
      " {{ {'b': 1, 'A': 2} | dictsort(by='value') }} {{ {'a': 1} | items | list }}",
      "[('A', 2), ('b', 1)] [('b', 1), ('A', 2)] [('a', 1)]");
  check_renders(
      "{{ range(5, 0, -2) | batch(2, 0) | list }} {{ [0, 1, 2] | select | list }}"
      " {{ [1, 2] | reject('gt', 1) | list }}",
      "[[5, 3], [1, 0]] [1, 2] [1]");
}

BOOST_AUTO_TEST_CASE(filters_that_read_attributes) {
  check_renders(
      "{% set l = [{'k': 'b', 'v': {'n': 1}}, {'k': 'a', 'v': {'n': 2}}"
      ", {'k': 'b', 'v': {}}] %}{{ l | map(attribute='v.n', default=0) | list }}"
      " {{ l | map(attribute='k') | map('upper') | join }}"
      " {{ l | selectattr('k', 'eq', 'b') | rejectattr('v') | list }}"
      " {{ l | sort(attribute='k', reverse=true) | join(attribute='k') }}"
      " {% for g in l | groupby('k') %}{{ g.grouper }}{{ g.list | length }}"
      "{% endfor %}",
      "[1, 2, 0] BAB [{'k': 'b', 'v': {}}] bba a1b2");
}

BOOST_AUTO_TEST_CASE(a_generator_is_true_and_runs_once) {
  check_renders(
      "{% set g = [1, 2, 3] | select %}{{ g | first }} {{ g | list }}"
      " {{ g | list }} {{ not g }}",
      "1 [2, 3] [] False");
}

BOOST_AUTO_TEST_CASE(type_tests) {
  check_renders(
      "{% for v in [1, true, 1.0, 'a', [], {}, none, x] %}"
      "{% for t in ['number', 'integer', 'float', 'boolean', 'string', 'sequence', 'mapping', "
      "'iterable', 'none', 'true', 'defined'] %}"
      "{{ [v] | select(t) | list | length }}{% endfor %} {% endfor %}",
      "11000000001 10010000011 10100000001 00001101001 00000101001 00000111001 00000000101 "
      "00000101000 ");
  check_renders(
      "{{ 0 is false }} {{ 0 is sameas false }} {{ 1 is in [1] }}"
      " {{ 'a' is lower }} {{ 'trim' is filter }} {{ 2 is not even }}",
      "False False True True True False");
}

BOOST_AUTO_TEST_CASE(global_functions) {
  check_renders(
      "{% set comma = joiner() %}{% for n in range(1, 3) %}{{ comma() }}{{ n }}"
      "{% endfor %}",
      "1, 2");
  check_renders(
      "{{ strftime_now('%Y') | int > 2000 }}"
      " {{ strftime_now('%d %b é%%%z%Z') | length }}",
      "True 9");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
