#pragma once

#include <filesystem>

#include "actors/transport/cluster_key.hpp"

namespace troupe {

/// Refuses a file that other users may read or change. It may be a pipe.
ClusterKey read_key_file(const std::filesystem::path& path);

/// Reads to the end of an open file.
ClusterKey read_key(int descriptor);

}  // namespace troupe
