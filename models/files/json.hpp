#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace troupe {

using Json = nlohmann::json;
/// Keeps the order of keys, as chat templates need. Look-up is linear.
using OrderedJson = nlohmann::ordered_json;

/// Parses a Json or OrderedJson nested at most 128 deep. Errors start with `origin`.
template <class Document = Json>
Document parse_json(std::string_view text, std::string_view origin);

/// Parses a file whose top level is an object.
Json read_json_object(const std::filesystem::path& path);

}  // namespace troupe
