#include "models/meta/names.hpp"

#include <fmt/core.h>

#include <charconv>

#include "models/families/decoder.hpp"

namespace troupe {

std::span<const MetaTensor> meta_layer_tensors() {
  using enum Axis;
  static const MetaTensor tensors[] = {
      {"attention.wq.weight", "self_attn.q_proj.weight", {query_heads, hidden}, true},
      {"attention.wk.weight", "self_attn.k_proj.weight", {kv_heads, hidden}, true},
      {"attention.wv.weight", "self_attn.v_proj.weight", {kv_heads, hidden}},
      {"attention.wo.weight", "self_attn.o_proj.weight", {hidden, query_heads}},
      {"feed_forward.w1.weight", "mlp.gate_proj.weight", {ffn, hidden}},
      {"feed_forward.w2.weight", "mlp.down_proj.weight", {hidden, ffn}},
      {"feed_forward.w3.weight", "mlp.up_proj.weight", {ffn, hidden}},
      {"attention_norm.weight", "input_layernorm.weight", {hidden}},
      {"ffn_norm.weight", "post_attention_layernorm.weight", {hidden}},
      {"attention.inner_attention.rope.freqs", "self_attn.rotary_emb.inv_freq"}};
  return tensors;
}

std::span<const MetaTensor> meta_outer_tensors() {
  using enum Axis;
  static const MetaTensor tensors[] = {
      {"tok_embeddings.weight", embedding_name, {vocabulary, hidden}},
      {"norm.weight", "model.norm.weight", {hidden}},
      {"output.weight", head_name, {vocabulary, hidden}},
      {"rope.freqs", "model.rotary_emb.inv_freq"}};
  return tensors;
}

std::optional<std::pair<std::string, const MetaTensor*>> find_meta_tensor(std::string_view name) {
  constexpr std::string_view layers = "model.layers.";
  const bool is_in_layer = name.starts_with(layers);
  std::string prefix;
  if (is_in_layer) {
    name.remove_prefix(layers.size());
    const std::string_view layer = name.substr(0, name.find('.') + 1);
    prefix = fmt::format("layers.{}", layer);
    name.remove_prefix(layer.size());
  }
  for (const MetaTensor& tensor : is_in_layer ? meta_layer_tensors() : meta_outer_tensors()) {
    if (tensor.name == name) return std::pair(prefix.append(tensor.meta_name), &tensor);
  }
  return std::nullopt;
}

std::string meta_shard_name(std::size_t number) {
  return fmt::format("consolidated.{:02}.pth", number);
}

std::optional<std::size_t> meta_shard_number(std::string_view file_name) {
  constexpr std::string_view prefix = "consolidated.";
  if (!file_name.starts_with(prefix)) return std::nullopt;
  std::size_t number = 0;
  const auto [end, problem] =
      std::from_chars(file_name.begin() + prefix.size(), file_name.end(), number);
  if (problem != std::errc() || std::string_view(end, file_name.end()) != ".pth")
    return std::nullopt;
  return number;
}

}  // namespace troupe
