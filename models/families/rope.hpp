#pragma once

#include "models/checkpoint/settings.hpp"
#include "models/spec.hpp"

namespace troupe {

struct Positions {
  Rope rope;
  std::uint32_t context;
};

/// Where either spelling of config.json has RoPE's settings.
struct RopeSettings {
  double theta;
  std::string type = "default";
  std::optional<Settings> scaling;
};

RopeSettings find_rope_settings(const Settings& config);

/// Reads RoPE and the context length.
Positions read_positions(const Settings& config, std::uint32_t head_size,
                         std::uint32_t default_context);

}  // namespace troupe
