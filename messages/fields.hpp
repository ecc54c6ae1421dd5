#pragma once

#include "messages/field_list.hpp"
#include "messages/messages.hpp"

namespace troupe {

TROUPE_FIELDS(Heads, query_heads, kv_heads, size)
TROUPE_FIELDS(WeightShape, type, is_matrix, outputs, inputs)
TROUPE_FIELDS(DeviceInfo, name, kind, threads, flops_per_s, flops_per_byte, free_bytes, memory_pool,
              overhead_bytes, slots, link_group, link_member)

TROUPE_FIELDS(TensorRef, source, type)
TROUPE_FIELDS(Linear, weight, bias)
TROUPE_FIELDS(Norm, weight, epsilon)
TROUPE_FIELDS(Rope, frequencies, scale)
TROUPE_FIELDS(EmbedBlock, table)
TROUPE_FIELDS(AttentionBlock, norm, heads, query, key, value, output, query_norm, key_norm, rope,
              window)
TROUPE_FIELDS(MlpBlock, norm, width, gate, up, down)
TROUPE_FIELDS(HeadBlock, norm, table)
TROUPE_FIELDS(Block, name, body)
TROUPE_FIELDS(ModelSpec, hidden, vocabulary, context, blocks, kv_type)
TROUPE_FIELDS(ShardSpec, first_block, end_block)

TROUPE_FIELDS(Sampling, repetition_penalty, temperature, top_k, top_p, min_p, seed)
TROUPE_FIELDS(Bias, token, amount)
TROUPE_FIELDS(Steering, biases, allowed)
TROUPE_FIELDS(SequenceStep, first_position, tokens, pages, targets, samples, top_logprobs, sampling,
              history, steering, dropped_tokens)
TROUPE_FIELDS(PageCopy, from, to, shift)
TROUPE_FIELDS(Step, plan, id, sequences, residual, copies)
TROUPE_FIELDS(Candidate, token, logprob)
TROUPE_FIELDS(Prediction, chosen, top)
TROUPE_FIELDS(StepResult, plan, id, predictions)

TROUPE_FIELDS(Busy, has_owner)
TROUPE_FIELDS(NodeReport, name, pid, device, limit_bytes)
TROUPE_FIELDS(Assignment, plan, model, shard, kv_pages, links_to_previous, links_to_next)
TROUPE_FIELDS(LinkOffer, id)
TROUPE_FIELDS(LinkWanted, address)
TROUPE_FIELDS(LinkLost, text)
TROUPE_FIELDS(Failure, text, is_final)

}  // namespace troupe
