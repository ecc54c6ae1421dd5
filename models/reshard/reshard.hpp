#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

enum class CheckpointFormat { meta, safetensors };

/// Called on the caller's thread. If it throws, the work ends and leaves nothing behind.
using WriteProgress = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

struct Resharded {
  CheckpointFormat format;
  /// Every file of the new folder.
  std::vector<std::string> files;
  std::uint64_t weight_bytes;
};

/// Writes a checkpoint, with its config and tokenizer, as `shards` tensor-parallel shards. `output`
/// must be new or empty, and appears whole or not at all. With no format, the input's is kept.
Resharded reshard(const std::filesystem::path& input, const std::filesystem::path& output,
                  std::uint32_t shards, std::optional<CheckpointFormat> format,
                  const WriteProgress& on_progress);

}  // namespace troupe
