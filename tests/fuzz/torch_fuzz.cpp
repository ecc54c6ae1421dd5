#include <cstdlib>

#include "kernels/error.hpp"
#include "models/checkpoint/joined_tensor.hpp"
#include "models/torch/torch_file.hpp"
#include "models/torch/zip.hpp"

namespace {

using namespace troupe;

std::string archive_around(std::string_view pickle) {
  const Framing framing = torch::frame_zip({{"a/data.pkl", pickle.size(), 0}, {"a/data/0", 64, 0}});
  std::string file(framing.file_bytes, 0);
  for (const auto& [offset, bytes] : framing.patches) file.replace(offset, bytes.size(), bytes);
  return file.replace(framing.offsets[0], pickle.size(), pickle);
}

void read_every_value(std::string_view contents) {
  const WeightsFile parsed = parse_torch_file(contents, "file");
  for (const auto& [name, stored] : parsed.tensors) {
    if (!stored.bytes.empty() &&
        (stored.bytes.begin() < contents.begin() || stored.bytes.end() > contents.end()))
      std::abort();
    const JoinedTensor tensor(stored);
    const std::size_t size = std::min<std::size_t>(tensor.bytes(), 4096);
    std::string scratch;
    if (tensor.read_bytes({tensor.bytes() - size, tensor.bytes()}, scratch).size() != size)
      std::abort();
  }
}

}  // namespace

/// The input is a whole file if it starts like one, and otherwise the pickle in one.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    input.starts_with("PK") ? read_every_value(input) : read_every_value(archive_around(input));
  } catch (const Error&) {
  }
  return 0;
}
