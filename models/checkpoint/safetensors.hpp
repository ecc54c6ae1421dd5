#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/dtype.hpp"

namespace troupe {

/// A tensor as a file holds it.
struct StoredTensor {
  std::string file;
  std::string type_name;
  /// Nothing for a type that Troupe cannot compute with.
  std::optional<DType> type;
  std::vector<std::uint64_t> shape;
  std::string_view bytes;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// Reads the header of a safetensors file. The tensors point into `contents`.
StoredTensors parse_safetensors(std::string_view contents, const std::string& file);

}  // namespace troupe
