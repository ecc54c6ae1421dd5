#pragma once

#include <filesystem>
#include <vector>

#include "actors/node_options.hpp"
#include "messages/address.hpp"

namespace troupe {

struct NodeEntry {
  Address address;
  NodeOptions options;
};

/// The nodes of a TOML cluster file, in pipeline order. An error gives the line at fault.
std::vector<NodeEntry> read_cluster_file(const std::filesystem::path& path);

/// Reads a size such as "8GB" or "512 MiB".
std::uint64_t parse_size(std::string_view text);

}  // namespace troupe
