#include "kernels/cuda/weights.hpp"

#include <algorithm>
#include <cstring>

namespace troupe::cuda {
namespace {

constexpr std::size_t pinned_buffer_bytes = 1 << 20;

std::size_t stride_bytes(const WeightShape& shape) {
  return bytes_of(shape.type, stride_of(shape.inputs));
}

std::size_t padded_bytes(const WeightShape& shape) {
  return stride_bytes(shape) * shape.outputs;
}

}  // namespace

void Uploader::upload(char* to, std::size_t stride_bytes, std::string_view rows,
                      std::size_t row_bytes) {
  const std::lock_guard lock(mutex_);
  gpu_.select();
  // Padded here, so that each buffer is one plain copy, wherever in a row it starts.
  const std::size_t total = rows.size() / row_bytes * stride_bytes;
  for (std::size_t begin = 0; begin < total; begin += pinned_buffer_bytes) {
    Buffer& buffer = ring_[turn_++ % ring_.size()];
    if (!buffer.pinned) buffer = {gpu_.allocate_pinned(pinned_buffer_bytes), make_event()};
    check(cudaEventSynchronize(buffer.copied.get()), "uploading weights");
    const std::size_t end = std::min(total, begin + pinned_buffer_bytes);
    for (std::size_t row = begin / stride_bytes; row * stride_bytes < end; ++row) {
      const std::size_t start = row * stride_bytes;
      const std::size_t first = std::max(begin, start);
      const std::size_t last = std::min(end, start + row_bytes);
      if (first >= last) continue;
      std::memcpy(buffer.pinned.get() + (first - begin), &rows[row * row_bytes + (first - start)],
                  last - first);
    }
    copy(to + begin, buffer.pinned.get(), end - begin, gpu_.setup_stream());
    record(buffer.copied, gpu_.setup_stream());
  }
}

void GpuWeight::write_rows(std::uint32_t first_row, std::string_view bytes) {
  uploader_.upload(data() + first_row * stride_bytes(shape_), stride_bytes(shape_), bytes,
                   shape_.row_bytes());
}

bool GpuWeight::is_followed_by(const GpuWeight& next) const {
  return next.data() == data() + padded_bytes(shape_);
}

Weights create_weights(const Gpu& gpu, Uploader& uploader, std::span<const WeightShape> shapes) {
  // The first group is all vectors.
  std::vector<std::vector<std::size_t>> groups(1);
  const WeightShape* last_matrix = nullptr;
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const WeightShape& shape = shapes[index];
    if (shape.is_matrix) {
      if (last_matrix == nullptr || last_matrix->inputs != shape.inputs) groups.emplace_back();
      last_matrix = &shape;
    }
    (shape.is_matrix ? groups.back() : groups.front()).push_back(index);
  }

  Weights weights(shapes.size());
  for (const std::vector<std::size_t>& group : groups) {
    std::size_t bytes = 0;
    for (const std::size_t index : group) bytes += padded_bytes(shapes[index]);
    const std::shared_ptr<char> memory = gpu.allocate(bytes);
    char* next = memory.get();
    for (const std::size_t index : group) {
      weights[index] =
          std::make_shared<GpuWeight>(shapes[index], std::shared_ptr<char>(memory, next), uploader);
      next += padded_bytes(shapes[index]);
    }
  }
  return weights;
}

}  // namespace troupe::cuda
