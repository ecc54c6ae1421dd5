#pragma once

#include "models/checkpoint/stored_tensor.hpp"

namespace troupe {

/// Reads a dictionary of tensors that `torch.save` wrote. It executes nothing.
WeightsFile parse_torch_file(std::string_view contents, const std::string& file);

/// A file for `torch.load`, with the zip checksum of each entry's values. The checksums change
/// neither the offsets nor the size.
Framing frame_torch_file(const std::string& archive, const std::vector<TensorEntry>& entries,
                         const std::vector<std::uint32_t>& crcs);

}  // namespace troupe
