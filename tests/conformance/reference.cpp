#include "tests/conformance/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace troupe::test {
namespace {

void log_softmax(Row& row) {
  const double peak = std::ranges::max(row);
  double sum = 0;
  for (const double value : row) sum += std::exp(value - peak);
  for (double& value : row) value -= peak + std::log(sum);
}

class Reference {
 public:
  Reference(const Model& model, const Program& program, const std::vector<Token>& tokens)
      : list_(program.list), tokens_(tokens) {
    for (const TensorSpec& spec : program.tensors) {
      const std::string_view bytes = model.checkpoint.bytes(spec.tensor.source);
      Row& values = weights_.emplace_back();
      for (std::size_t at = 0; at < bytes.size(); at += bytes_of(spec.tensor.type, 1)) {
        values.push_back(read_value(spec.tensor.type, &bytes[at]));
      }
    }
    for (const std::uint32_t width : list_.buffer_widths)
      buffers.emplace_back(tokens.size(), Row(width));
  }

  void operator()(const EmbedOp& op) {
    for (std::size_t row = 0; row < tokens_.size(); ++row) {
      Row& output = buffers[op.output][row];
      std::copy_n(&weights_[op.table][tokens_[row] * output.size()], output.size(), output.begin());
    }
  }

  void operator()(const RotaryOp& op) {
    const std::size_t half = op.frequencies.size();
    for (std::size_t row = 0; row < tokens_.size(); ++row) {
      for (std::size_t pair = 0; pair < half; ++pair) {
        const double angle = static_cast<float>(row) * op.frequencies[pair];
        buffers[op.output][row][pair] = op.scale * std::cos(angle);
        buffers[op.output][row][half + pair] = op.scale * std::sin(angle);
      }
    }
  }

  void operator()(const MatmulOp& op) {
    for (std::size_t row = 0; row < tokens_.size(); ++row) {
      Row input = buffers[op.input][row];
      normalise(input, op.norm);
      Row results;
      for (const Projection& projection : op.projections) {
        for (std::size_t column = 0; column < list_.weights[projection.matrix].outputs; ++column) {
          results.push_back(std::inner_product(
              input.begin(), input.end(), &weights_[projection.matrix][column * input.size()],
              projection.bias ? weights_[*projection.bias][column] : 0));
        }
      }
      Row& output = buffers[op.output][row];
      for (std::size_t column = 0; column < output.size(); ++column) {
        double value = results[column];
        if (op.combine == Combine::accumulate) value += output[column];
        if (op.combine == Combine::silu_gate)
          value *= results[output.size() + column] / (1 + std::exp(-value));
        output[column] = value;
      }
    }
  }

  void operator()(const CacheWriteOp& op) {
    const Heads& heads = list_.kv_layers[op.kv_layer];
    const std::size_t half = heads.size / 2;
    for (std::size_t row = 0; row < tokens_.size(); ++row) {
      const Row& rotary = buffers[op.rotary][row];
      for (std::size_t index = 0; index < heads.query_heads + heads.kv_heads; ++index) {
        const std::span head(&buffers[op.qkv][row][index * heads.size], heads.size);
        normalise(head, index < heads.query_heads ? op.query_norm : op.key_norm);
        for (std::size_t pair = 0; pair < half; ++pair) {
          const double low = head[pair];
          const double high = head[half + pair];
          head[pair] = low * rotary[pair] - high * rotary[half + pair];
          head[half + pair] = high * rotary[pair] + low * rotary[half + pair];
        }
      }
      if (list_.kv_type != DType::fp8) continue;
      for (double& value : std::span(buffers[op.qkv][row]).subspan(heads.query_width()))
        value = nearest_fp8(value);
    }
  }

  void operator()(const AttentionOp& op) {
    const Heads& heads = list_.kv_layers[op.kv_layer];
    const Rows& qkv = buffers[op.qkv];
    for (std::size_t row = 0; row < tokens_.size(); ++row) {
      const std::size_t first = op.window == 0 || row < op.window ? 0 : row + 1 - op.window;
      for (std::size_t head = 0; head < heads.query_heads; ++head) {
        const double* query = &qkv[row][head * heads.size];
        const std::size_t key_column =
            heads.query_width() + head / (heads.query_heads / heads.kv_heads) * heads.size;
        Row scores;
        for (std::size_t key = first; key <= row; ++key) {
          scores.push_back(
              op.scale * std::inner_product(query, query + heads.size, &qkv[key][key_column], 0.0));
        }
        log_softmax(scores);
        double* output = &buffers[op.output][row][head * heads.size];
        std::fill_n(output, heads.size, 0);
        for (std::size_t key = first; key <= row; ++key) {
          const double weight = std::exp(scores[key - first]);
          const double* value = &qkv[key][key_column + heads.kv_width()];
          for (std::size_t index = 0; index < heads.size; ++index)
            output[index] += weight * value[index];
        }
      }
    }
  }

  void operator()(const GatherOp& op) { buffers[op.output] = buffers[op.input]; }

  std::vector<Rows> buffers;

 private:
  void normalise(std::span<double> values, const std::optional<RmsNorm>& norm) const {
    if (!norm) return;
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double rms = std::sqrt(squares / static_cast<double>(values.size()) + norm->epsilon);
    for (std::size_t index = 0; index < values.size(); ++index) {
      values[index] *= weights_[norm->weight][index] / rms;
    }
  }

  const OpList& list_;
  const std::vector<Token>& tokens_;
  Rows weights_;
};

}  // namespace

double nearest_fp8(double value) {
  const double size = std::min(std::abs(value), 448.0);
  const double spacing = std::exp2(std::ilogb(std::max(size, 0x1p-6)) - 3);
  return std::copysign(std::nearbyint(size / spacing) * spacing, value);
}

Rows run_reference(const Model& model, ShardSpec shard, const std::vector<Token>& tokens,
                   Rows residual) {
  const Program program = lower(model.spec, shard);
  Reference reference(model, program, tokens);
  if (program.takes_residual) reference.buffers[residual_buffer] = std::move(residual);
  for (const Op& op : program.list.ops) std::visit(reference, op);
  if (!program.list.head) return reference.buffers[residual_buffer];
  reference(*program.list.head);
  Rows logits = reference.buffers[program.list.head->output];
  for (Row& row : logits) log_softmax(row);
  return logits;
}

}  // namespace troupe::test
