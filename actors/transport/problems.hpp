#pragma once

#include <string_view>

namespace troupe {

// The reasons for a failed connection that trying again will not cure start so.
constexpr std::string_view another_key = "it holds another cluster key";
constexpr std::string_view another_version = "it speaks protocol version";
constexpr std::string_view another_protocol = "it does not speak Troupe's protocol";

/// Whether a problem that Role::connect() reports is one of those.
inline bool is_incompatible(std::string_view problem) {
  return problem.starts_with(another_key) || problem.starts_with(another_version) ||
         problem.starts_with(another_protocol);
}

}  // namespace troupe
