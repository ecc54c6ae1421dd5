#pragma once

#include <filesystem>

#include "models/checkpoint/joined_tensor.hpp"

namespace troupe {

constexpr const char* manifest_file = "manifest.json";

/// How per-rank safetensors files make one checkpoint. docs/resharding.md fixes its stored form.
struct Manifest {
  struct Tensor {
    TensorShape shape;
    Slicing slicing;
  };

  /// Each file repeats it, so that a file of another checkpoint is noticed.
  std::string id;
  /// By rank.
  std::vector<std::string> files;
  std::map<std::string, Tensor> tensors;

  /// The metadata that marks a rank's file.
  std::map<std::string, std::string> notes_of(std::size_t rank) const;
  std::string text() const;
};

Manifest read_manifest(const std::filesystem::path& file);

std::string rank_file_name(std::size_t rank, std::size_t ranks);
bool is_rank_file_name(std::string_view name);

JoinedTensors join_ranks(const Manifest& manifest, const std::vector<WeightsFile>& ranks);

}  // namespace troupe
