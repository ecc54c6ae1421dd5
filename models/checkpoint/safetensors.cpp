#include "models/checkpoint/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "kernels/error.hpp"
#include "models/files/json.hpp"

namespace troupe {
namespace {

// The format's own limit.
constexpr std::uint64_t max_header_bytes = 100'000'000;

std::optional<DType> type_named(std::string_view name) {
  if (name == "BF16") return DType::bf16;
  if (name == "F16") return DType::f16;
  if (name == "F32") return DType::f32;
  return std::nullopt;
}

[[noreturn]] void fail_truncated(const std::string& file, std::string_view part) {
  fail("{} is truncated: it ends within {}; download or copy it again", file, part);
}

StoredTensor read_entry(const std::string& name, const Json& entry, std::string_view data,
                        const std::string& file) {
  const auto counts = [&](const char* key) {
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned))) {
      fail("{}: tensor {} has no valid {}", file, name, key);
    }
    return list->get<std::vector<std::uint64_t>>();
  };
  StoredTensor tensor{.file = file, .shape = counts("shape")};
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) fail("{}: tensor {} has no dtype", file, name);
  tensor.type_name = type->get<std::string>();
  tensor.type = type_named(tensor.type_name);

  const std::vector<std::uint64_t> offsets = counts("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("{}: tensor {} has no valid data_offsets", file, name);
  }
  if (offsets[1] > data.size()) fail_truncated(file, "tensor " + name);
  tensor.bytes = data.substr(offsets[0], offsets[1] - offsets[0]);

  if (!tensor.type) return tensor;
  // A double cannot wrap around, and is exact at any size that a file can have.
  auto bytes = static_cast<double>(bytes_of(*tensor.type, 1));
  for (const std::uint64_t extent : tensor.shape) bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(tensor.bytes.size())) {
    fail("{}: tensor {} has {} bytes, but its shape and dtype need {}", file, name,
         tensor.bytes.size(), bytes);
  }
  return tensor;
}

void check_apart(const StoredTensors& tensors, const std::string& file) {
  std::map<const char*, const StoredTensors::value_type*> by_start;
  const auto fail_overlap = [&](const auto* first, const auto* second) {
    fail("{} is damaged: tensors {} and {} overlap", file, first->first, second->first);
  };
  for (const auto& entry : tensors) {
    if (entry.second.bytes.empty()) continue;
    const auto [other, is_new] = by_start.emplace(entry.second.bytes.data(), &entry);
    if (!is_new) fail_overlap(other->second, &entry);
  }
  const StoredTensors::value_type* previous = nullptr;
  for (const auto& [start, entry] : by_start) {
    if (previous != nullptr && start < previous->second.bytes.end()) fail_overlap(previous, entry);
    previous = entry;
  }
}

}  // namespace

StoredTensors parse_safetensors(std::string_view contents, const std::string& file) {
  if (contents.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder", file);
  }
  std::uint64_t header_bytes = 0;
  if (contents.size() < sizeof header_bytes) fail_truncated(file, "its header");
  std::memcpy(&header_bytes, contents.data(), sizeof header_bytes);
  contents.remove_prefix(sizeof header_bytes);
  if (header_bytes > max_header_bytes) {
    fail("{} is not a safetensors file: it announces a header of {} bytes", file, header_bytes);
  }
  if (header_bytes > contents.size()) fail_truncated(file, "its header");

  const Json header = parse_json(contents.substr(0, header_bytes), "the header of " + file);
  if (!header.is_object()) fail("{} is not a safetensors file: its header is no object", file);
  StoredTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    tensors.emplace(name, read_entry(name, entry, contents.substr(header_bytes), file));
  }
  check_apart(tensors, file);
  return tensors;
}

}  // namespace troupe
