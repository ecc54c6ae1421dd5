#pragma once

#include "kernels/cpu/workspace.hpp"

namespace troupe::cpu {

void run_rotary(const Workspace& work, const RotaryOp& op, const Batch& batch);
void run_cache_write(const Workspace& work, const CacheWriteOp& op, const Batch& batch);
void run_attention(const Workspace& work, const AttentionOp& op, const Batch& batch);

}  // namespace troupe::cpu
