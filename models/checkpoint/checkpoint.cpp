#include "models/checkpoint/checkpoint.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "kernels/error.hpp"
#include "models/checkpoint/settings.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

fs::path weights_entry(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(path / name)) return path / name;
  }
  fail(
      "{} has no model.safetensors or model.safetensors.index.json; only safetensors weights are "
      "supported",
      path.string());
}

/// All zeros if there is no such file.
struct stat status_of(const fs::path& file) {
  struct stat status {};
  stat(file.c_str(), &status);
  return status;
}

}  // namespace

fs::path checkpoint_folder(const fs::path& path) {
  return fs::is_directory(path) ? path : fs::absolute(path).parent_path();
}

Checkpoint::Checkpoint(const fs::path& path) : path_(weights_entry(path)) {
  if (path_.extension() == ".json") {
    add_indexed_files(path_);
  } else {
    add_file(path_);
  }
}

TensorRef Checkpoint::tensor(std::string_view name) const {
  const StoredTensor& tensor = stored(name);
  if (!tensor.type) {
    fail("{}: tensor {} has dtype {}; only BF16, F16 and F32 are supported", tensor.file, name,
         tensor.type_name);
  }
  return {std::string(name), *tensor.type};
}

bool Checkpoint::are_equal(std::string_view first, std::string_view second) const {
  const StoredTensor& one = stored(first);
  const StoredTensor& other = stored(second);
  if (one.type != other.type || one.shape != other.shape || !one.type) return false;
  constexpr std::size_t piece_bytes = 8 << 20;
  for (std::size_t offset = 0; offset < one.bytes.size(); offset += piece_bytes) {
    const std::string_view left = one.bytes.substr(offset, piece_bytes);
    const std::string_view right = other.bytes.substr(offset, piece_bytes);
    if (left != right) return false;
    release_pages(left);
    release_pages(right);
  }
  return true;
}

void Checkpoint::check_against(const std::vector<TensorSpec>& needed,
                               bool (*may_ignore)(std::string_view name)) const {
  std::set<std::string_view> used;
  for (const TensorSpec& spec : needed) {
    used.insert(spec.tensor.source);
    const StoredTensor& tensor = stored(spec.tensor.source);
    if (std::ranges::equal(tensor.shape, spec.axes, {}, {}, &Extent::size)) continue;
    std::vector<std::string> axes;
    axes.reserve(spec.axes.size());
    for (const Extent& extent : spec.axes) {
      axes.push_back(fmt::format("{} ({})", extent.size, name_of(extent.axis)));
    }
    fail("{}: tensor {} has shape [{}], but config.json calls for [{}]", tensor.file,
         spec.tensor.source, fmt::to_string(fmt::join(tensor.shape, ", ")),
         fmt::to_string(fmt::join(axes, ", ")));
  }
  for (const auto& [name, tensor] : tensors_) {
    if (used.contains(name) || may_ignore(name)) continue;
    fail(
        "{}: tensor {} has no place in the model that config.json describes; check that both "
        "come from the same checkpoint",
        tensor.file, name);
  }
}

void Checkpoint::check_not_truncated() const {
  for (const File& file : files_) {
    const struct stat status = status_of(file.path);
    if (status.st_ino != file.inode || static_cast<std::size_t>(status.st_size) >= file.mapping.bytes().size()) continue;
    fail("{} has changed on disk since the model was loaded; start again to use the new weights", file.path.string());
  }
}

const StoredTensor& Checkpoint::stored(std::string_view name) const {
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) {
    fail("{} lacks tensor {}, which config.json calls for", path_.string(), name);
  }
  return entry->second;
}

void Checkpoint::add_file(const fs::path& file) {
  files_.push_back({MappedFile(file), file, status_of(file).st_ino});
  StoredTensors added = parse_safetensors(files_.back().mapping.bytes(), file.string());
  tensors_.merge(added);
  if (!added.empty()) {
    const std::string& name = added.begin()->first;
    fail("tensor {} is in both {} and {}", name, stored(name).file, file.string());
  }
}

void Checkpoint::add_indexed_files(const fs::path& index) {
  const auto files = Settings(index).get<Settings>("weight_map");
  std::set<fs::path> names;
  for (const std::string& tensor : files.keys()) {
    const fs::path name = files.get<std::string>(tensor);
    if (name != name.filename()) files.refuse(tensor, "must name a file beside the index");
    if (names.insert(name).second) add_file(index.parent_path() / name);
  }
}

}  // namespace troupe
