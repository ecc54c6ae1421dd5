#include "kernels/cuda/resident.hpp"

#include <algorithm>

#include "kernels/cost.hpp"
#include "kernels/cuda/description.hpp"
#include "kernels/overloaded.hpp"
#include "kernels/rotary.hpp"

namespace troupe::cuda {
namespace {

/// Rounding a buffer as it is written saves the launch that would round it before a matmul.
std::vector<DType> choose_buffer_types(const OpList& list) {
  std::vector<std::optional<DType>> wanted(list.buffer_widths.size());
  const auto want = [&](BufferId buffer, DType type) {
    wanted[buffer] = wanted[buffer].value_or(type) == type ? type : DType::f32;
  };
  const Overloaded note{
      [&](const MatmulOp& op) {
        want(op.input, op.norm ? DType::f32 : list.weights[op.projections[0].matrix].type);
        if (op.combine != Combine::silu_gate) want(op.output, DType::f32);
      },
      [&](const GatherOp& op) { want(op.input, wanted[op.output].value_or(DType::f32)); },
      [&](const CacheWriteOp& op) { want(op.qkv, DType::f32); },
      [&](const AttentionOp& op) { want(op.qkv, DType::f32); },
      [&](const auto& op) { want(op.output, DType::f32); },
  };
  want(residual_buffer, DType::f32);
  if (list.head) note(*list.head);
  // Backwards, so that a gather knows what its readers want.
  std::for_each(list.ops.rbegin(), list.ops.rend(), [&](const Op& op) { std::visit(note, op); });

  std::vector<DType> types(wanted.size());
  std::ranges::transform(wanted, types.begin(),
                         [](auto type) { return type.value_or(DType::f32); });
  return types;
}

}  // namespace

Resident::Resident(Gpu& card, Blas& products, OpList ops, Weights weights, std::uint32_t pages)
    : gpu(card),
      blas(products),
      list(std::move(ops)),
      kv_pages(pages),
      rotaries(rotaries_of_layers(list)),
      weights_(std::move(weights)),
      buffer_types_(choose_buffer_types(list)),
      frequencies_(list.buffer_widths.size()),
      held_tokens_(gpu.allocate_zeroed(held_token_count * sizeof(Token))) {
  const auto prepare_product = [&](const MatmulOp& op, std::uint32_t most_rows) {
    if (const auto product = product_of(op))
      products.prepare(*product, weight(op.projections[0].matrix).data(), most_rows);
  };
  for (const Op& op : list.ops) {
    if (const auto* matmul = std::get_if<MatmulOp>(&op)) prepare_product(*matmul, max_step_rows);
    if (const auto* rotary = std::get_if<RotaryOp>(&op)) {
      const std::span values(rotary->frequencies);
      frequencies_[rotary->output] = gpu.allocate(values.size_bytes());
      copy(frequencies_[rotary->output].get(), values.data(), values.size_bytes(),
           gpu.setup_stream());
    }
  }
  if (list.head) prepare_product(*list.head, head_pass_rows);
  // Last, because the checks above borrow memory.
  for (const Heads& heads : list.kv_layers) {
    kv_.push_back(gpu.allocate(2 * head_page_bytes(list.kv_type, heads) * heads.kv_heads * pages));
  }
}

Vector Resident::vector(std::optional<WeightId> id) const {
  return id ? Vector{weight(*id).data(), weight(*id).shape().type} : Vector{};
}

Norm Resident::norm(const std::optional<RmsNorm>& norm) const {
  return norm ? Norm{vector(norm->weight), norm->epsilon} : Norm{};
}

KvLayer Resident::kv(std::uint32_t layer) const {
  return {kv_[layer].get(), list.kv_type, list.kv_layers[layer]};
}

const float* Resident::frequencies(const RotaryOp& op) const {
  return reinterpret_cast<const float*>(frequencies_[op.output].get());
}

std::uint32_t Resident::vocabulary() const {
  return list.head ? list.buffer_widths[list.head->output] : 0;
}

std::optional<Product> Resident::product_of(const MatmulOp& op) const {
  const GpuWeight* last = nullptr;
  std::uint32_t outputs = 0;
  for (const Projection& projection : op.projections) {
    const GpuWeight& matrix = weight(projection.matrix);
    if (last != nullptr && !last->is_followed_by(matrix)) return std::nullopt;
    outputs += matrix.shape().outputs;
    last = &matrix;
  }
  const WeightShape& first = weight(op.projections[0].matrix).shape();
  return Product{first.type, outputs, first.inputs,
                 op.combine == Combine::accumulate && needs_no_epilogue(op)};
}

bool Resident::needs_no_epilogue(const MatmulOp& op) {
  return op.combine != Combine::silu_gate &&
         std::ranges::none_of(op.projections,
                              [](const Projection& each) { return each.bias.has_value(); });
}

}  // namespace troupe::cuda
