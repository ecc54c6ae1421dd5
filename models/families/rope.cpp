#include "models/families/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace troupe {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Slows a frequency by `factor`, but for the share of it that is `kept`.
float blend(float frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency / factor * (1 - kept) + frequency * kept);
}

void scale_llama3(const Settings& scaling, double trained_context, Rope& rope) {
  const auto factor = scaling.positive<double>("factor");
  const auto low = scaling.positive<double>("low_freq_factor");
  const auto high = scaling.positive<double>("high_freq_factor");
  if (high <= low) scaling.refuse("high_freq_factor", "must be above low_freq_factor");
  for (float& frequency : rope.frequencies) {
    const double turns = trained_context * frequency / full_turn;
    frequency = blend(frequency, factor, (turns - low) / (high - low));
  }
}

void scale_yarn(const Settings& scaling, double trained_context, double theta,
                Positions& positions) {
  const auto factor = scaling.positive<double>("factor", positions.context / trained_context);
  std::vector<float>& frequencies = positions.rope.frequencies;
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_with_turns = [&](double turns) {
    return pairs * std::log(trained_context / (turns * full_turn)) / std::log(theta);
  };
  double fast = pair_with_turns(scaling.positive<double>("beta_fast", 32));
  double slow = pair_with_turns(scaling.positive<double>("beta_slow", 1));
  if (scaling.find<bool>("truncate").value_or(true)) {
    fast = std::floor(fast);
    slow = std::ceil(slow);
  }
  fast = std::max(fast, 0.0);
  slow = std::min(slow, 2 * pairs - 1);
  const double ramp = slow == fast ? 0.001 : slow - fast;
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] =
        blend(frequencies[pair], factor, 1 - (static_cast<double>(pair) - fast) / ramp);
  }

  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const double over = scaling.find<double>("mscale").value_or(0);
  const double under = scaling.find<double>("mscale_all_dim").value_or(0);
  positions.rope.scale = static_cast<float>(scaling.positive<double>(
      "attention_factor", over != 0 && under != 0 ? gain(over) / gain(under) : gain(1)));
  // Qwen's instructions add YaRN and leave max_position_embeddings as it was.
  positions.context = static_cast<std::uint32_t>(
      std::clamp<double>(trained_context * factor, positions.context, INT32_MAX));
}

void require_whole_heads(const Settings& settings) {
  if (settings.find<double>("partial_rotary_factor").value_or(1) != 1) {
    settings.refuse("partial_rotary_factor", "is not supported: RoPE must turn whole heads");
  }
}

const char* type_key(const Settings& scaling) {
  return scaling.mentions("rope_type") ? "rope_type" : "type";
}

}  // namespace

RopeSettings find_rope_settings(const Settings& config) {
  std::optional<Settings> scaling = config.find<Settings>("rope_scaling");
  if (!scaling || scaling->keys().empty()) scaling = config.find<Settings>("rope_parameters");
  const auto theta = config.positive<double>("rope_theta", 10000);
  if (!scaling) return {theta};
  return {scaling->positive<double>("rope_theta", theta),
          scaling->find<std::string>(type_key(*scaling)).value_or("default"), scaling};
}

Positions read_positions(const Settings& config, std::uint32_t head_size,
                         std::uint32_t default_context) {
  const auto [theta, type, scaling] = find_rope_settings(config);
  require_whole_heads(config);

  Positions positions{{},
                      config.positive<std::uint32_t>("max_position_embeddings", default_context)};
  for (std::uint32_t index = 0; index + 1 < head_size; index += 2) {
    // In FP32, step by step as in training.
    const float exponent = static_cast<float>(index) / static_cast<float>(head_size);
    positions.rope.frequencies.push_back(1 / static_cast<float>(std::pow(theta, double{exponent})));
  }
  if (!scaling) return positions;

  require_whole_heads(*scaling);
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (scaling->mentions(layer_type))
      scaling->refuse(layer_type, "is not supported in this family");
  }
  constexpr const char* trained_key = "original_max_position_embeddings";
  const auto trained_context = config.positive<double>(
      trained_key, scaling->positive<double>(trained_key, positions.context));
  if (type == "linear") {
    const auto factor = scaling->positive<double>("factor");
    for (float& frequency : positions.rope.frequencies) frequency = blend(frequency, factor, 0);
  } else if (type == "llama3") {
    scale_llama3(*scaling, trained_context, positions.rope);
  } else if (type == "yarn") {
    scale_yarn(*scaling, trained_context, theta, positions);
  } else if (type != "default" && type != "dynamic") {
    // Dynamic scaling starts past max_position_embeddings, where the context ends.
    scaling->refuse(type_key(*scaling),
                    "is not supported; known are default, linear, dynamic, llama3, yarn");
  }
  return positions;
}

}  // namespace troupe
