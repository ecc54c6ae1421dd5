#pragma once

#include "models/checkpoint/stored_tensor.hpp"

// The part of zip that PyTorch uses: members that are not compressed, and so can be mapped. Zip
// libraries do not say where a member lies, and write only one member at a time.
namespace troupe::torch {

using ZipMembers = std::map<std::string_view, std::string_view>;

/// Each member's bytes within `contents`, by name. Checksums are not verified.
ZipMembers read_zip(std::string_view contents, const std::string& file);

struct ZipEntry {
  std::string name;
  std::uint64_t bytes;
  std::uint32_t crc;
};

/// A zip64 archive whose members start at multiples of 64 bytes.
Framing frame_zip(const std::vector<ZipEntry>& entries);

/// Continues a zip checksum, which starts at 0.
std::uint32_t add_to_crc(std::uint32_t crc, std::string_view bytes);

}  // namespace troupe::torch
