#pragma once

#include "models/jinja/template.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {

/// Renders a template that is given no variables.
inline std::string render_jinja(std::string_view source, const jinja::Limits& limits = {}) {
  return jinja::Template(source, "sample").render([] { return jinja::Dict(); }, limits);
}

inline void check_renders(std::string_view source, std::string_view expected) {
  BOOST_TEST_INFO(source);
  BOOST_TEST(render_jinja(source) == expected);
}

}  // namespace troupe::test
