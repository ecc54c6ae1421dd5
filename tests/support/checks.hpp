#pragma once

#include <boost/test/unit_test.hpp>
#include <string>

#include "kernels/error.hpp"

namespace troupe::test {

/// The text of the Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

inline boost::test_tools::assertion_result mentions(const std::string& text,
                                                    std::string_view part) {
  boost::test_tools::assertion_result result(text.find(part) != std::string::npos);
  result.message() << "looked for \"" << part << "\" in \"" << text << '"';
  return result;
}

}  // namespace troupe::test

/// Checks that a statement throws an Error whose text contains `part`.
#define CHECK_FAILS(statement, part) \
  BOOST_TEST(::troupe::test::mentions(::troupe::test::error_of([&] { statement; }), part))
