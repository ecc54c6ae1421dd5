#include "models/program.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/error.hpp"

namespace troupe {
namespace {

constexpr std::uint32_t max_extent = 1 << 22;

/// Buffers of one use and width are shared by all blocks.
enum class Use { residual, qkv, mixed, gated, scored_residual, scored_mixed, logits };

class Lowering {
 public:
  Lowering(const ModelSpec& model, ShardSpec shard)
      : hidden_{Axis::hidden, model.hidden},
        vocabulary_{Axis::vocabulary, model.vocabulary},
        kv_type_(model.kv_type) {
    program_.vocabulary = model.vocabulary;
    program_.takes_residual = shard.first_block > 0;
    residual_ = buffer(Use::residual, model.hidden);
    has_head_ = shard.end_block == model.blocks.size();
    for (std::uint32_t index = shard.first_block; index < shard.end_block; ++index) {
      attention_left_ += std::holds_alternative<AttentionBlock>(model.blocks[index].body) ? 1 : 0;
    }
    for (std::uint32_t index = shard.first_block; index < shard.end_block; ++index) {
      const auto& body = model.blocks[index].body;
      if (std::holds_alternative<EmbedBlock>(body) != (index == 0) ||
          std::holds_alternative<HeadBlock>(body) != (index + 1 == model.blocks.size())) {
        fail("block {} is out of place: a model starts with its embedding and ends with its head",
             model.blocks[index].name);
      }
      std::visit([this](const auto& block) { add(block); }, body);
    }
  }

  Program take() { return std::move(program_); }

 private:
  void add(const EmbedBlock& block) {
    emit(EmbedOp{weight(block.table, {vocabulary_, hidden_}), residual_});
  }

  void add(const AttentionBlock& block) {
    const Heads& heads = block.heads;
    check_heads(block);
    const Extent queries{Axis::query_heads, heads.query_width()};
    const Extent keys{Axis::kv_heads, heads.kv_width()};
    const auto layer = static_cast<std::uint32_t>(program_.list.kv_layers.size());
    if (layer == 0)
      program_.list.kv_type = kv_type_ == KvType::fp8 ? DType::fp8 : block.key.weight.type;
    program_.list.kv_layers.push_back(heads);

    const BufferId qkv = buffer(Use::qkv, queries.size + 2 * keys.size);
    emit(matmul(residual_, norm(block.norm, hidden_),
                {linear(block.query, queries, hidden_), linear(block.key, keys, hidden_),
                 linear(block.value, keys, hidden_)},
                Combine::concatenate, qkv));
    const auto head_norm = [&](const std::optional<Norm>& given) -> std::optional<RmsNorm> {
      if (!given) return std::nullopt;
      return norm(*given, {Axis::head, heads.size});
    };
    emit(CacheWriteOp{layer, qkv, rotary(block.rope), head_norm(block.query_norm),
                      head_norm(block.key_norm)});
    BufferId mixed = buffer(Use::mixed, queries.size);
    emit(AttentionOp{layer, qkv, mixed, 1 / std::sqrt(static_cast<float>(heads.size)),
                     block.window});
    --attention_left_;
    if (drop_unscored_rows()) mixed = gather(mixed, Use::scored_mixed);
    emit(matmul(mixed, {}, {linear(block.output, hidden_, queries)}, Combine::accumulate,
                residual_));
  }

  void add(const MlpBlock& block) {
    drop_unscored_rows();
    const Extent ffn{Axis::ffn, block.width};
    const BufferId gated = buffer(Use::gated, block.width);
    emit(matmul(residual_, norm(block.norm, hidden_),
                {linear(block.gate, ffn, hidden_), linear(block.up, ffn, hidden_)},
                Combine::silu_gate, gated));
    emit(matmul(gated, {}, {linear(block.down, hidden_, ffn)}, Combine::accumulate, residual_));
  }

  void add(const HeadBlock& block) {
    drop_unscored_rows();
    program_.list.head =
        matmul(residual_, norm(block.norm, hidden_), {linear({block.table}, vocabulary_, hidden_)},
               Combine::concatenate, buffer(Use::logits, vocabulary_.size));
  }

  static void check_heads(const AttentionBlock& block) {
    const Heads& heads = block.heads;
    if (heads.kv_heads == 0 || heads.query_heads == 0 || heads.query_heads % heads.kv_heads != 0) {
      fail("{} attention heads cannot share {} key-value heads evenly", heads.query_heads,
           heads.kv_heads);
    }
    if (heads.size == 0 || heads.size > max_head_size ||
        heads.size != 2 * block.rope.frequencies.size() ||
        heads.query_heads > max_extent / heads.size) {
      fail("{} heads of size {} are not supported: the size must be even and at most {}",
           heads.query_heads, heads.size, max_head_size);
    }
  }

  /// After the model's last attention, rows no longer affect each other, so only those that will
  /// be scored need go on. Returns whether this call dropped the rest.
  bool drop_unscored_rows() {
    if (!has_head_ || attention_left_ > 0 || scored_rows_only_) return false;
    residual_ = gather(residual_, Use::scored_residual);
    scored_rows_only_ = true;
    return true;
  }

  BufferId gather(BufferId input, Use use) {
    const BufferId output = buffer(use, program_.list.buffer_widths[input]);
    emit(GatherOp{input, output});
    return output;
  }

  /// Layers with the same frequencies share one table.
  BufferId rotary(const Rope& rope) {
    for (const RotaryOp& op : rotaries_) {
      if (op.frequencies == rope.frequencies && op.scale == rope.scale) return op.output;
    }
    rotaries_.push_back({rope.frequencies, rope.scale, new_buffer(2 * rope.frequencies.size())});
    emit(rotaries_.back());
    return rotaries_.back().output;
  }

  MatmulOp matmul(BufferId input, std::optional<RmsNorm> input_norm,
                  std::vector<Projection> projections, Combine combine, BufferId output) const {
    const TensorRef& first = program_.tensors[projections[0].matrix].tensor;
    for (const Projection& projection : projections) {
      const TensorRef& other = program_.tensors[projection.matrix].tensor;
      if (other.type != first.type) {
        fail("tensors {} and {} are computed together, so they must have the same dtype",
             first.source, other.source);
      }
    }
    return {input, input_norm, std::move(projections), combine, output, scored_rows_only_};
  }

  Projection linear(const Linear& given, Extent outputs, Extent inputs) {
    Projection projection{weight(given.weight, {outputs, inputs})};
    if (given.bias) projection.bias = weight(*given.bias, {outputs});
    return projection;
  }

  RmsNorm norm(const Norm& given, Extent width) {
    return {weight(given.weight, {width}), given.epsilon};
  }

  WeightId weight(const TensorRef& tensor, std::vector<Extent> axes) {
    for (const Extent& extent : axes) {
      if (extent.size == 0 || extent.size > max_extent) {
        fail("the {} size {} is not within 1 to {}", name_of(extent.axis), extent.size, max_extent);
      }
    }
    TensorSpec spec{tensor, std::move(axes)};
    const auto [entry, is_new] = weights_.emplace(tensor.source, program_.tensors.size());
    if (is_new) {
      program_.list.weights.push_back(spec.shape());
      program_.tensors.push_back(std::move(spec));
    } else if (program_.list.weights[entry->second] != spec.shape()) {
      fail("tensor {} is used with two shapes", tensor.source);
    }
    return entry->second;
  }

  BufferId buffer(Use use, std::uint32_t width) {
    const auto [entry, is_new] = buffers_.emplace(std::pair(use, width), 0);
    if (is_new) entry->second = new_buffer(width);
    return entry->second;
  }

  BufferId new_buffer(std::size_t width) {
    program_.list.buffer_widths.push_back(width);
    return program_.list.buffer_widths.size() - 1;
  }

  void emit(Op op) { program_.list.ops.push_back(std::move(op)); }

  Extent hidden_;
  Extent vocabulary_;
  KvType kv_type_;
  Program program_;
  std::map<std::string, WeightId> weights_;
  std::map<std::pair<Use, std::uint32_t>, BufferId> buffers_;
  std::vector<RotaryOp> rotaries_;
  BufferId residual_ = residual_buffer;
  std::uint32_t attention_left_ = 0;
  bool has_head_ = false;
  bool scored_rows_only_ = false;
};

}  // namespace

std::string_view name_of(Axis axis) {
  switch (axis) {
    case Axis::hidden: return "hidden";
    case Axis::query_heads: return "query heads × head";
    case Axis::kv_heads: return "key-value heads × head";
    case Axis::head: return "head";
    case Axis::ffn: return "intermediate";
    case Axis::vocabulary: break;
  }
  return "vocabulary";
}

WeightShape TensorSpec::shape() const {
  const bool is_matrix = axes.size() == 2;
  return {tensor.type, is_matrix, is_matrix ? axes.front().size : 1, axes.back().size};
}

Program lower(const ModelSpec& model, ShardSpec shard) {
  if (shard.first_block >= shard.end_block || shard.end_block > model.blocks.size()) {
    fail("blocks {} to {} are not a part of a model of {} blocks", shard.first_block,
         shard.end_block, model.blocks.size());
  }
  return Lowering(model, shard).take();
}

}  // namespace troupe
