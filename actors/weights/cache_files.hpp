#pragma once

// The files of a weight cache. An entry is `DIGEST-BYTES.tensor`, and holds a tensor as its
// checkpoint does. Until it is whole it is `WRITER-SERIAL-BYTES.partial`.

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace troupe {

using WallTime = std::chrono::system_clock::time_point;

struct CacheFile {
  std::filesystem::path path;
  /// As its name says.
  std::uint64_t bytes = 0;
  std::uint64_t written_bytes = 0;
  /// Empty for a partial file.
  std::string digest;
  /// Only a partial file has one.
  std::uint64_t writer = 0;
  WallTime last_use;
  bool is_this_users = false;
};

std::string entry_name(std::string_view digest, std::uint64_t bytes);
std::string partial_name(std::uint64_t writer, std::uint64_t serial, std::uint64_t bytes);

/// The plain files with such names. All else in the folder is someone else's.
std::vector<CacheFile> list_cache_files(const std::filesystem::path& folder);

/// Makes an open file the most recently used, if it can.
void mark_used(int file);

}  // namespace troupe
