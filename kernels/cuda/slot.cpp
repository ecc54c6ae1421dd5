#include "kernels/cuda/slot.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/cuda/buckets.hpp"

namespace troupe::cuda {

struct Slot::Pass {
  const Slot& slot;
  std::uint32_t row_bucket;
  std::uint32_t scored_bucket;
  cudaStream_t stream;

  const Resident& resident = slot.resident_;
  const Description& description = slot.description_;
  /// On the card: only addresses within it are taken here.
  const RowTable* table = description.table.device();
  RowCount rows{&table->rows, row_bucket};
  RowCount scored_rows{&table->scored_rows, scored_bucket};
  /// The first kernel must not start early: it follows the copy of the table that it reads at once.
  bool has_launched = false;

  void enqueue() {
    for (const Op& op : resident.list.ops) std::visit(*this, op);
    if (resident.list.head) enqueue_head(*resident.list.head);
  }

  void launch(const Kernel& kernel) {
    resident.gpu.launch(kernel, stream, std::exchange(has_launched, true));
  }

  void operator()(const EmbedOp& op) {
    const GpuWeight& weight = resident.weight(op.table);
    launch(embed({rows, table->tokens.data(), resident.held_tokens(),
                  rows_at(weight.data(), weight.shape().type, weight.shape().inputs),
                  slot.buffer(op.output)}));
  }

  void operator()(const RotaryOp& op) {
    launch(rotary({rows, table->positions.data(), table->rotary_offsets.data(),
                   resident.frequencies(op), op.scale, slot.buffer(op.output)}));
  }

  void operator()(const MatmulOp& op) {
    multiply(op, op.scored_rows_only ? scored_rows : rows, slot.buffer(op.input));
  }

  void operator()(const CacheWriteOp& op) {
    launch(cache_write({rows, table->kv_slots.data(), slot.buffer(op.qkv), slot.buffer(op.rotary),
                        resident.norm(op.query_norm), resident.norm(op.key_norm),
                        resident.kv(op.kv_layer)}));
  }

  void operator()(const AttentionOp& op) {
    launch(attention({rows, &table->tasks, description.tasks.device(), description.pages.device(),
                      slot.buffer(op.qkv), resident.kv(op.kv_layer), op.scale, op.window,
                      slot.attention_scratch_[op.kv_layer].get(), slot.buffer(op.output)},
                     resident.gpu.multiprocessors));
  }

  void operator()(const GatherOp& op) {
    if (scored_bucket == 0) return;
    launch(
        gather({scored_rows, table->scored.data(), slot.buffer(op.input), slot.buffer(op.output)}));
  }

  void multiply(const MatmulOp& op, RowCount count, Rows input) {
    if (count.most == 0) return;
    const GpuWeight& first = resident.weight(op.projections[0].matrix);
    if (op.norm || input.type != first.shape().type) {
      const Rows prepared = rows_at(slot.prepared_.get(), first.shape().type, input.width);
      launch(prepare({count, input, resident.norm(op.norm), prepared}));
      input = prepared;
    }
    Epilogue epilogue{{}, op.combine, slot.buffer(op.output)};
    for (std::size_t part = 0; part < op.projections.size(); ++part) {
      const GpuWeight& matrix = resident.weight(op.projections[part].matrix);
      epilogue.parts.at(part) = {matrix.data(), resident.vector(op.projections[part].bias),
                                 matrix.shape().outputs};
    }
    if (const auto product = resident.product_of(op)) {
      // cuBLASLt computes the whole bucket. What it leaves in the spare rows reaches no other row.
      const bool is_final = Resident::needs_no_epilogue(op);
      const Rows sums =
          is_final ? epilogue.output : rows_at(slot.sums_.get(), DType::f32, product->outputs);
      if (resident.blas.multiply(*product, count.most, first.data(), input.data, sums.data,
                                 stream)) {
        if (!is_final) launch(finish({count, sums, epilogue}));
        return;
      }
    }
    launch(matmul({count, input, epilogue}));
  }

  void enqueue_head(const MatmulOp& head) {
    for (std::uint32_t first = 0; first < scored_bucket; first += head_pass_rows) {
      const RowCount count{table->head_rows.data() + first / head_pass_rows,
                           std::min(head_pass_rows, scored_bucket - first)};
      Rows input = slot.buffer(head.input);
      input.data = static_cast<char*>(input.data) + bytes_of(input.type, input.stride) * first;
      multiply(head, count, input);
      launch(score({count, slot.buffer(head.output), description.requests.device() + first,
                    description.histories.device(), description.biases.device(),
                    description.masks.device(), resident.held_tokens(),
                    reinterpret_cast<float*>(slot.sums_.get()), slot.results_.device() + first,
                    slot.top_.device()}));
    }
  }
};

Slot::Slot(const Resident& resident)
    : resident_(resident),
      description_(resident.gpu, resident.kv_pages, resident.vocabulary()),
      residual_(resident.gpu, std::size_t{stride_of(resident.list.buffer_widths[residual_buffer])} *
                                  max_step_rows),
      buffers_(resident.list.buffer_widths.size()),
      results_(resident.gpu, max_step_rows),
      top_(resident.gpu, max_step_rows * std::min(resident.vocabulary(), max_top_logprobs)) {
  const OpList& list = resident.list;
  const auto allocate_rows = [&](DType type, std::uint32_t width, std::size_t rows) {
    return resident.gpu.allocate_zeroed(bytes_of(type, stride_of(width) * rows));
  };
  for (BufferId id = residual_buffer + 1; id < buffers_.size(); ++id) {
    const bool is_logits = list.head && list.head->output == id;
    buffers_[id] = allocate_rows(resident.buffer_type(id), list.buffer_widths[id],
                                 is_logits ? head_pass_rows : max_step_rows);
  }

  std::uint32_t widest_input = list.head ? list.buffer_widths[list.head->input] : 0;
  std::size_t most_sums = std::size_t{stride_of(resident.vocabulary())} * head_pass_rows;
  for (const Op& op : list.ops) {
    const auto* matmul = std::get_if<MatmulOp>(&op);
    if (matmul == nullptr) continue;
    widest_input = std::max(widest_input, list.buffer_widths[matmul->input]);
    if (const auto product = resident.product_of(*matmul))
      most_sums = std::max(most_sums, std::size_t{stride_of(product->outputs)} * max_step_rows);
  }
  prepared_ = allocate_rows(DType::f32, widest_input, max_step_rows);
  sums_ = resident.gpu.allocate_zeroed(bytes_of(DType::f32, most_sums));

  for (const Heads& heads : list.kv_layers) {
    const std::size_t same = std::ranges::find(list.kv_layers, heads) - list.kv_layers.begin();
    attention_scratch_.push_back(
        same < attention_scratch_.size()
            ? attention_scratch_[same]
            : std::shared_ptr<char>(resident.gpu.allocate_zeroed(attention_scratch_bytes(heads))));
  }
}

void Slot::capture_graphs(cudaStream_t stream) {
  // Each sequence of a step has a page of its own. Guesses can add rows, which then go without a
  // graph.
  const std::uint32_t most = bucket_of(std::min(resident_.kv_pages, max_step_rows));
  for (std::uint32_t bucket = 1; bucket <= most; bucket = next_bucket(bucket)) {
    graphs_[bucket] = record_graph(bucket, stream);
  }
}

Graph Slot::record_graph(std::uint32_t bucket, cudaStream_t stream) const {
  return capture(stream, [&] { Pass{*this, bucket, bucket, stream}.enqueue(); });
}

void Slot::upload(const Batch& batch, std::uint64_t step, cudaStream_t stream) {
  const std::size_t moves = description_.moves();
  description_.upload(batch, step, stream);
  if (description_.moves() != moves) {
    for (auto& [bucket, graph] : graphs_) graph.reset();
  }
  if (batch.residual.empty()) return;
  const Rows rows = buffer(residual_buffer);
  const std::size_t bytes = bytes_of(DType::f32, rows.width);
  for (std::size_t row = 0; row < table().rows; ++row) {
    std::memcpy(residual_.host() + row * rows.stride, &batch.residual[row * bytes], bytes);
  }
  residual_.upload(residual().size(), stream);
}

void Slot::compute(cudaStream_t stream) {
  for (std::uint32_t layer = 0; description_.copy_count > 0 && layer < resident_.rotaries.size();
       ++layer) {
    resident_.gpu.launch(
        copy_pages({description_.copies.device(), description_.copy_count,
                    resident_.frequencies(*resident_.rotaries[layer]), resident_.kv(layer)}),
        stream);
  }
  const std::uint32_t bucket = bucket_of(table().rows);
  const std::uint32_t scored_bucket = resident_.list.head ? bucket_of(table().scored_rows) : bucket;
  const auto graph = graphs_.find(bucket);
  if (graph == graphs_.end() || scored_bucket != bucket)
    return Pass{*this, bucket, scored_bucket, stream}.enqueue();
  if (!graph->second) graph->second = record_graph(bucket, stream);
  check(cudaGraphLaunch(graph->second.get(), stream), "launching a graph");
}

void Slot::download(cudaStream_t stream) {
  if (!resident_.list.head) return residual_.download(residual().size(), stream);
  results_.download(table().scored_rows, stream);
  top_.download(description_.top_count, stream);
}

void Slot::read(Outcome& outcome) const {
  if (!resident_.list.head) {
    const Rows rows = buffer(residual_buffer);
    const std::size_t bytes = bytes_of(DType::f32, rows.width);
    outcome.residual.resize(table().rows * bytes);
    for (std::size_t row = 0; row < table().rows; ++row) {
      std::memcpy(&outcome.residual[row * bytes], residual_.host() + row * rows.stride, bytes);
    }
    return;
  }
  outcome.predictions.assign(table().scored_rows, {});
  for (std::size_t row = 0; row < table().scored_rows; ++row) {
    const ScoreResult& result = results_.host()[row];
    const ScoreRequest& request = description_.requests.host()[row];
    auto& [chosen, top] = outcome.predictions[row];
    chosen = {result.chosen.token, std::isnan(result.log_sum) ? NAN : result.chosen.logprob};
    for (const ScoredToken& each : std::span(top_.host() + request.first_top, request.top_size))
      top.push_back({each.token, each.logprob});
  }
}

std::span<float> Slot::residual() const {
  return {residual_.device(), std::size_t{table().rows} * buffer(residual_buffer).stride};
}

Rows Slot::buffer(BufferId id) const {
  void* data = id == residual_buffer ? static_cast<void*>(residual_.device()) : buffers_[id].get();
  return rows_at(data, resident_.buffer_type(id), resident_.list.buffer_widths[id]);
}

}  // namespace troupe::cuda
