#pragma once

#include "models/checkpoint/settings.hpp"
#include "models/spec.hpp"

namespace troupe {

struct Positions {
  Rope rope;
  std::uint32_t context;
};

/// Reads RoPE and the context length from either spelling of config.json.
Positions read_positions(const Settings& config, std::uint32_t head_size,
                         std::uint32_t default_context);

}  // namespace troupe
