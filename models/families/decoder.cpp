#include "models/families/decoder.hpp"

#include <fmt/core.h>

#include "models/families/rope.hpp"

namespace troupe {
namespace {

Heads read_heads(const Settings& config, std::uint32_t hidden, const DecoderOptions& options) {
  Heads heads{.query_heads = config.positive<std::uint32_t>("num_attention_heads")};
  constexpr const char* kv_key = "num_key_value_heads";
  heads.kv_heads = config.positive<std::uint32_t>(
      kv_key, config.mentions(kv_key) ? heads.query_heads
                                      : options.default_kv_heads.value_or(heads.query_heads));
  if (heads.query_heads % heads.kv_heads != 0)
    config.refuse(kv_key, "must divide num_attention_heads");
  heads.size = config.positive<std::uint32_t>(
      "head_dim", options.default_head_size.value_or(hidden / heads.query_heads));
  if (heads.size % 2 != 0 || heads.size > max_head_size) {
    config.refuse("head_dim", fmt::format("must be even and at most {}", max_head_size));
  }
  return heads;
}

/// The tensors behind the embedding and the head. A tied model may store either, or both.
std::pair<TensorRef, TensorRef> vocabulary_tables(const Settings& config,
                                                  const Checkpoint& checkpoint) {
  std::string_view embedding = embedding_name;
  std::string_view head = head_name;
  if (config.find<bool>("tie_word_embeddings").value_or(false)) {
    if (!checkpoint.has(head) ||
        (checkpoint.has(embedding) &&
         checkpoint.stored(embedding).has_same_values(checkpoint.stored(head)))) {
      head = embedding;
    } else if (!checkpoint.has(embedding)) {
      embedding = head;
    }
  }
  return {checkpoint.tensor(embedding), checkpoint.tensor(head)};
}

}  // namespace

ModelSpec decoder_spec(const Settings& config, const Checkpoint& checkpoint,
                       const DecoderOptions& options) {
  const std::string activation = config.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.refuse("hidden_act", "is not supported; this family uses silu");
  }
  if (!config.find<bool>("is_causal").value_or(true))
    config.refuse("is_causal", "is not supported");
  ModelSpec model{.hidden = config.positive<std::uint32_t>("hidden_size"),
                  .vocabulary = config.positive<std::uint32_t>("vocab_size")};
  const Heads heads = read_heads(config, model.hidden, options);
  const Positions positions = read_positions(config, heads.size, options.default_context);
  model.context = positions.context;
  const auto ffn = config.positive<std::uint32_t>("intermediate_size");
  const auto layers = config.positive<std::uint32_t>("num_hidden_layers");
  const auto epsilon = static_cast<float>(config.positive<double>("rms_norm_eps", 1e-6));

  std::string prefix;
  const auto norm = [&](const char* name) {
    return Norm{checkpoint.tensor(prefix + name + ".weight"), epsilon};
  };
  const auto linear = [&](const char* name, bool has_bias) {
    Linear result{checkpoint.tensor(prefix + name + ".weight")};
    if (has_bias) result.bias = checkpoint.tensor(prefix + name + ".bias");
    return result;
  };

  const auto [embedding, head] = vocabulary_tables(config, checkpoint);
  model.blocks.push_back({"embed", EmbedBlock{embedding}});
  for (std::uint32_t layer = 0; layer < layers; ++layer) {
    prefix = fmt::format("model.layers.{}.", layer);
    AttentionBlock attention{.norm = norm("input_layernorm"),
                             .heads = heads,
                             .query = linear("self_attn.q_proj", options.qkv_bias),
                             .key = linear("self_attn.k_proj", options.qkv_bias),
                             .value = linear("self_attn.v_proj", options.qkv_bias),
                             .output = linear("self_attn.o_proj", options.output_bias),
                             .rope = positions.rope,
                             .window = options.window(layer)};
    if (options.qk_norm) {
      attention.query_norm = norm("self_attn.q_norm");
      attention.key_norm = norm("self_attn.k_norm");
    }
    model.blocks.push_back({fmt::format("layer_{}_attn", layer), std::move(attention)});
    model.blocks.push_back({fmt::format("layer_{}_mlp", layer),
                            MlpBlock{.norm = norm("post_attention_layernorm"),
                                     .width = ffn,
                                     .gate = linear("mlp.gate_proj", options.mlp_bias),
                                     .up = linear("mlp.up_proj", options.mlp_bias),
                                     .down = linear("mlp.down_proj", options.mlp_bias)}});
  }
  prefix = "model.";
  model.blocks.push_back({"head", HeadBlock{norm("norm"), head}});
  return model;
}

bool is_redundant_tensor(std::string_view name) {
  return name == head_name || name.ends_with("rotary_emb.inv_freq");
}

std::uint32_t read_sliding_window(const Settings& config) {
  constexpr const char* key = "sliding_window";
  if (!config.mentions(key)) return 4096;
  return config.find<std::uint32_t>(key) ? config.positive<std::uint32_t>(key) : 0;
}

LayerWindows layer_windows(const Settings& config, std::uint32_t window,
                           std::uint32_t first_layer) {
  const auto types = config.find<std::vector<std::string>>("layer_types");
  return [=](std::uint32_t layer) -> std::uint32_t {
    if (!types) return layer >= first_layer ? window : 0;
    if (layer >= types->size()) config.refuse("layer_types", "must list every layer");
    if ((*types)[layer] == "full_attention") return 0;
    if ((*types)[layer] == "sliding_attention") return window;
    config.refuse(
        "layer_types",
        fmt::format("has \"{}\"; known are full_attention and sliding_attention", (*types)[layer]));
  };
}

}  // namespace troupe
