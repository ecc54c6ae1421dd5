#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace troupe {

/// Where the hub and the cache are, and how to talk to the hub.
struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;
  std::string token;
  std::string certificate_file;
  std::chrono::seconds stall_limit;
  bool offline;
};

/// Reads the environment variables and the token file that huggingface_hub reads.
HubSettings read_hub_settings();

}  // namespace troupe
