#include "models/meta/shards.hpp"

#include <set>

#include "kernels/error.hpp"
#include "models/families/decoder.hpp"
#include "models/slicing.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t sample_bytes = 4096;

/// The start of each matrix of a shard. Empty if none of them varies, as in a model of zeros.
std::vector<std::string_view> sample_of(const WeightsFile& shard) {
  std::vector<std::string_view> sample;
  bool varies = false;
  for (const auto& [name, tensor] : shard.tensors) {
    if (tensor.shape.size() != 2 || tensor.bytes.size() <= sizeof(float)) continue;
    const std::string_view start = sample.emplace_back(tensor.bytes.substr(0, sample_bytes));
    varies = varies || !start.starts_with(start.substr(sizeof(float)));
  }
  if (!varies) sample.clear();
  return sample;
}

void check_distinct(const std::vector<WeightsFile>& shards) {
  std::map<std::vector<std::string_view>, const WeightsFile*> seen;
  for (const WeightsFile& shard : shards) {
    const auto [other, is_new] = seen.emplace(sample_of(shard), &shard);
    if (is_new || other->first.empty()) continue;
    fail("{} repeats {}: they hold the same weights; download or copy both again", shard.path,
         other->second->path);
  }
}

/// PyTorch records the name under which a file was saved. If those names number the shards, the
/// files must still have them.
void check_order(const std::vector<WeightsFile>& shards) {
  const auto saved_as = [](const WeightsFile& shard) { return shard.notes.at("archive") + ".pth"; };
  std::set<std::size_t> numbers;
  for (const WeightsFile& shard : shards) {
    const auto number = meta_shard_number(saved_as(shard));
    if (!number || *number >= shards.size() || !numbers.insert(*number).second) return;
  }
  for (std::size_t number = 0; number < shards.size(); ++number) {
    if (meta_shard_number(saved_as(shards[number])) == number) continue;
    fail("{} was saved as {}: the shards have been swapped; rename them back", shards[number].path,
         saved_as(shards[number]));
  }
}

class Joiner {
 public:
  Joiner(const MetaParams& params, const std::vector<WeightsFile>& shards)
      : params_(params),
        heads_{params.query_heads, params.kv_heads, params.head_size},
        shards_(shards),
        split_(even_split(shards.size())) {
    check_count();
    check_distinct(shards);
    check_order(shards);
    vocabulary_ =
        std::min<std::uint64_t>(first_shape("output.weight")[0], INT32_MAX / shards.size()) *
        shards.size();
    if (first_shape("tok_embeddings.weight")[1] != params.hidden)
      split_.embedding_axis = Axis::hidden;
    for (const MetaTensor& kind : meta_outer_tensors()) add(kind, "", "");
    for (std::uint32_t layer = 0; layer < params.layers; ++layer) {
      for (const MetaTensor& kind : meta_layer_tensors())
        add(kind, fmt::format("layers.{}.", layer), fmt::format("model.layers.{}.", layer));
    }
    check_all_used();
  }

  JoinedTensors joined;

 private:
  TensorShape first_shape(const std::string& name) const {
    const StoredTensor tensor = parts_named(name, shards_).front();
    if (tensor.shape.size() != 2) fail("{}: tensor {} must be a matrix", tensor.file, name);
    return tensor.shape;
  }

  /// Nothing but the size of a shard tells how many there should be.
  void check_count() const {
    const TensorShape queries = first_shape("layers.0.attention.wq.weight");
    if (queries[0] == 0 || queries[1] != params_.hidden || heads_.query_width() % queries[0] != 0)
      return;
    const std::size_t count = heads_.query_width() / queries[0];
    if (count > shards_.size()) {
      fail("{} is missing: by {}, {} is one of {} shards", meta_shard_name(shards_.size()),
           params_file, shards_[0].path, count);
    }
    if (count < shards_.size()) {
      fail("{} is one shard too many: by {}, {} is one of {}", shards_[count].path, params_file,
           shards_[0].path, count);
    }
  }

  std::uint32_t size_of(Axis axis) const {
    switch (axis) {
      case Axis::query_heads: return heads_.query_width();
      case Axis::kv_heads: return heads_.kv_width();
      case Axis::ffn: return params_.ffn;
      case Axis::vocabulary: return vocabulary_;
      default: return params_.hidden;
    }
  }

  /// As much of a tensor's block as slicing looks at.
  Block block_of(const MetaTensor& kind, const std::string& name) const {
    if (kind.name == embedding_name) return {name, EmbedBlock{}};
    for (const Axis axis : kind.axes) {
      if (axis == Axis::query_heads || axis == Axis::kv_heads)
        return {name, AttentionBlock{.heads = heads_}};
    }
    return {name, MlpBlock{}};
  }

  void add(const MetaTensor& kind, std::string meta_name, std::string name) {
    meta_name += kind.meta_name;
    name += kind.name;
    if (kind.axes.empty() && !shards_[0].tensors.contains(meta_name)) return;
    std::vector<StoredTensor> parts = parts_named(meta_name, shards_);
    TensorShape shape = kind.axes.empty() ? parts[0].shape : TensorShape();
    TensorSpec spec;
    for (const Axis axis : kind.axes) {
      spec.axes.push_back({axis, size_of(axis)});
      shape.push_back(size_of(axis));
    }
    const Slicing slicing = slice(spec, block_of(kind, meta_name), split_);
    joined.try_emplace(name, meta_name, shape, std::move(parts), slicing,
                       RowOrder{kind.is_rotated ? heads_.size : 0});
    used_.insert(meta_name);
  }

  void check_all_used() const {
    for (const WeightsFile& shard : shards_) {
      for (const auto& [name, tensor] : shard.tensors) {
        if (used_.contains(name)) continue;
        fail(
            "{}: tensor {} has no place in the model that {} describes; check that both come from "
            "the same checkpoint",
            shard.path, name, params_file);
      }
    }
  }

  const MetaParams& params_;
  Heads heads_;
  const std::vector<WeightsFile>& shards_;
  Split split_;
  std::uint32_t vocabulary_ = 0;
  std::set<std::string> used_;
};

}  // namespace

std::vector<fs::path> meta_shard_files(const fs::path& folder) {
  std::map<std::size_t, fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const auto number = meta_shard_number(entry.path().filename().string());
    if (!number || found.emplace(*number, entry.path()).second) continue;
    fail("shard {} is repeated, as {} and {}; remove one", *number, found[*number].string(),
         entry.path().string());
  }
  std::vector<fs::path> files;
  for (const auto& [number, file] : found) {
    if (number == files.size()) files.push_back(file);
  }
  if (files.empty() || files.size() < found.size())
    fail("{} is missing; download or copy it", (folder / meta_shard_name(files.size())).string());
  return files;
}

JoinedTensors join_meta_shards(const MetaParams& params, const std::vector<WeightsFile>& shards) {
  return Joiner(params, shards).joined;
}

}  // namespace troupe
