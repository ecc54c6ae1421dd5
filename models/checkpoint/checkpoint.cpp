#include "models/checkpoint/checkpoint.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "kernels/error.hpp"
#include "models/checkpoint/manifest.hpp"
#include "models/checkpoint/safetensors.hpp"
#include "models/checkpoint/settings.hpp"
#include "models/meta/shards.hpp"
#include "models/torch/torch_file.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

/// The file that says what a checkpoint's weights are; for Meta's, params.json. Empty if none does.
fs::path weights_entry(const fs::path& path) {
  const fs::path folder = checkpoint_folder(path);
  if (!fs::is_directory(path)) {
    const std::string name = path.filename().string();
    if (meta_shard_number(name) && fs::exists(path)) return folder / params_file;
    return is_rank_file_name(name) && fs::exists(path) ? folder / manifest_file : path;
  }
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (fs::exists(path / name)) return path / name;
  }
  bool has_ranks = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename().string();
    if (meta_shard_number(name)) return path / params_file;
    has_ranks = has_ranks || is_rank_file_name(name);
  }
  if (has_ranks) return path / manifest_file;
  const bool has_only_params = fs::exists(path / params_file) && !fs::exists(path / "config.json");
  return has_only_params ? path / params_file : fs::path();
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

bool is_meta_checkpoint(const fs::path& path) {
  return weights_entry(path).filename() == params_file;
}

Checkpoint::Checkpoint(const fs::path& path) : path_(weights_entry(path)) {
  if (path_.empty()) {
    fail(
        "{} has no weights: no model.safetensors, pytorch_model.bin, index of either, or "
        "consolidated.00.pth",
        path.string());
  }
  if (path_.filename() == params_file) {
    const MetaParams params = read_params(Settings(path_));
    tensors_ = join_meta_shards(params, open(meta_shard_files(checkpoint_folder(path_))));
  } else if (path_.filename() == manifest_file) {
    const Manifest manifest = read_manifest(path_);
    std::vector<fs::path> files;
    for (const std::string& name : manifest.files) files.push_back(path_.parent_path() / name);
    tensors_ = join_ranks(manifest, open(files));
  } else if (path_.extension() == ".json") {
    add_indexed_files(path_);
  } else {
    add_file(path_);
  }
}

TensorRef Checkpoint::tensor(std::string_view name) const {
  return {std::string(name), require_usable(name, stored(name).first())};
}

std::string_view Checkpoint::bytes(std::string_view name) const {
  const JoinedTensor& tensor = stored(name);
  std::string gathered;
  const std::string_view all = tensor.read(tensor.rows(), tensor.columns(), gathered);
  if (!gathered.empty()) fail("tensor {} is not stored in one piece", name);
  return all;
}

void Checkpoint::check_against(const std::vector<TensorSpec>& needed,
                               bool (*may_ignore)(std::string_view name)) const {
  std::set<std::string_view> used;
  for (const TensorSpec& spec : needed) {
    used.insert(spec.tensor.source);
    const JoinedTensor& tensor = stored(spec.tensor.source);
    if (std::ranges::equal(tensor.shape(), spec.axes, {}, {}, &Extent::size)) continue;
    std::vector<std::string> axes;
    axes.reserve(spec.axes.size());
    for (const Extent& extent : spec.axes) {
      axes.push_back(fmt::format("{} ({})", extent.size, name_of(extent.axis)));
    }
    fail("{}: tensor {} has shape {}, but config.json calls for [{}]", tensor.first().file,
         spec.tensor.source, format_shape(tensor.shape()), fmt::to_string(fmt::join(axes, ", ")));
  }
  for (const auto& [name, tensor] : tensors_) {
    if (used.contains(name) || may_ignore(name)) continue;
    fail(
        "{}: tensor {} has no place in the model that config.json describes; check that both "
        "come from the same checkpoint",
        tensor.first().file, name);
  }
}

void Checkpoint::check_not_truncated() const {
  for (const File& file : files_) {
    const struct stat status = status_of(file.path);
    if (status.st_ino != file.inode ||
        static_cast<std::size_t>(status.st_size) >= file.mapping.bytes().size())
      continue;
    fail("{} has changed on disk since the model was loaded; start again to use the new weights",
         file.path.string());
  }
}

const JoinedTensor& Checkpoint::stored(std::string_view name) const {
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) {
    fail("{} lacks tensor {}, which config.json calls for", path_.string(), name);
  }
  return entry->second;
}

WeightsFile Checkpoint::open(const fs::path& file) {
  files_.push_back({MappedFile(file), file, status_of(file).st_ino});
  const std::string_view contents = files_.back().mapping.bytes();
  if (contents.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its folder",
         file.string());
  }
  const fs::path kind = file.extension();
  const bool is_torch = kind == ".pth" || kind == ".bin" || kind == ".pt";
  return (is_torch ? parse_torch_file : parse_safetensors)(contents, file.string());
}

std::vector<WeightsFile> Checkpoint::open(const std::vector<fs::path>& files) {
  std::vector<WeightsFile> opened;
  opened.reserve(files.size());
  for (const fs::path& file : files) opened.push_back(open(file));
  return opened;
}

void Checkpoint::add_file(const fs::path& file) {
  WeightsFile added = open(file);
  for (auto& [name, tensor] : added.tensors) {
    if (tensors_.emplace(name, JoinedTensor(std::move(tensor))).second) continue;
    fail("tensor {} is in both {} and {}", name, stored(name).first().file, file.string());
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
