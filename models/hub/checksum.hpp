#pragma once

#include <filesystem>
#include <string_view>

namespace troupe {

/// Checks a file against its etag: a SHA-256 for a large file, a Git object id for a small one.
/// An etag of another form, as a mirror may give, passes.
bool matches_etag(const std::filesystem::path& path, std::string_view etag);

}  // namespace troupe
