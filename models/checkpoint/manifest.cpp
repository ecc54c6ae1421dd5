#include "models/checkpoint/manifest.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "kernels/error.hpp"
#include "models/checkpoint/settings.hpp"

namespace troupe {
namespace {

constexpr const char* format_name = "troupe-ranks";
constexpr std::uint32_t version = 1;

using Counts = std::vector<std::uint32_t>;

Manifest::Tensor read_tensor(const Settings& entry, std::size_t ranks) {
  const auto shape = entry.get<Counts>("shape");
  Manifest::Tensor tensor{{shape.begin(), shape.end()}, {entry.find<std::uint32_t>("axis")}};
  if (!tensor.slicing.dimension) return tensor;
  if (*tensor.slicing.dimension >= shape.size())
    entry.refuse("axis", "is not an axis of the shape");
  const auto begins = entry.get<Counts>("begins");
  const auto ends = entry.get<Counts>("ends");
  if (begins.size() != ranks || ends.size() != ranks) {
    entry.refuse(begins.size() != ranks ? "begins" : "ends",
                 fmt::format("must have an entry for each of the {} files", ranks));
  }
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (ends[rank] < begins[rank]) entry.refuse("ends", "must not come before begins");
    tensor.slicing.ranges.push_back({begins[rank], ends[rank]});
  }
  return tensor;
}

void check_belongs(const Manifest& manifest, const WeightsFile& file, std::size_t rank) {
  for (const auto& [key, expected] : manifest.notes_of(rank)) {
    const auto note = file.notes.find(key);
    if (note != file.notes.end() && note->second == expected) continue;
    fail(
        "{} is not rank {} of the checkpoint that {} describes: its {} is {:.40}, not {:.40}; "
        "restore the right file",
        file.path, rank, manifest_file, key, note == file.notes.end() ? "missing" : note->second,
        expected);
  }
  for (const auto& [name, tensor] : file.tensors) {
    if (!manifest.tensors.contains(name))
      fail("{} has tensor {}, which {} does not list", file.path, name, manifest_file);
  }
}

}  // namespace

std::map<std::string, std::string> Manifest::notes_of(std::size_t rank) const {
  return {{"id", id}, {"rank", std::to_string(rank)}, {"ranks", std::to_string(files.size())}};
}

std::string Manifest::text() const {
  // One line for each tensor.
  std::string lines;
  for (const auto& [name, tensor] : tensors) {
    Json entry = {{"shape", tensor.shape}};
    if (tensor.slicing.dimension) entry["axis"] = *tensor.slicing.dimension;
    for (const Range& range : tensor.slicing.ranges) {
      entry["begins"].push_back(range.begin);
      entry["ends"].push_back(range.end);
    }
    lines +=
        fmt::format("{}\n    {}: {}", lines.empty() ? "" : ",", Json(name).dump(), entry.dump());
  }
  return fmt::format(
      "{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"id\": \"{}\",\n  \"files\": {},\n"
      "  \"tensors\": {{{}\n  }}\n}}\n",
      format_name, version, id, Json(files).dump(), lines);
}

Manifest read_manifest(const std::filesystem::path& file) {
  const Settings settings(file);
  if (settings.get<std::string>("format") != format_name)
    settings.refuse("format", fmt::format("must be \"{}\"", format_name));
  if (settings.positive<std::uint32_t>("version") > version) {
    settings.refuse("version",
                    fmt::format("is newer than this program, which reads {}; upgrade it", version));
  }
  Manifest manifest{settings.get<std::string>("id"),
                    settings.get<std::vector<std::string>>("files")};
  if (manifest.files.empty()) settings.refuse("files", "must name a file for each rank");
  std::set<std::string_view> seen;
  for (const std::string& name : manifest.files) {
    if (name != std::filesystem::path(name).filename())
      settings.refuse("files", "must name files beside the manifest");
    if (!seen.insert(name).second) settings.refuse("files", "repeats " + name);
  }
  const auto tensors = settings.get<Settings>("tensors");
  for (const std::string& name : tensors.keys()) {
    manifest.tensors.emplace(name, read_tensor(tensors.get<Settings>(name), manifest.files.size()));
  }
  return manifest;
}

std::string rank_file_name(std::size_t rank, std::size_t ranks) {
  return fmt::format("rank-{:02}-of-{:02}.safetensors", rank, ranks);
}

bool is_rank_file_name(std::string_view name) {
  return name.starts_with("rank-") && name.ends_with(".safetensors");
}

JoinedTensors join_ranks(const Manifest& manifest, const std::vector<WeightsFile>& ranks) {
  for (std::size_t rank = 0; rank < ranks.size(); ++rank)
    check_belongs(manifest, ranks[rank], rank);
  JoinedTensors joined;
  for (const auto& [name, tensor] : manifest.tensors) {
    joined.try_emplace(name, name, tensor.shape, parts_named(name, ranks), tensor.slicing);
  }
  return joined;
}

}  // namespace troupe
