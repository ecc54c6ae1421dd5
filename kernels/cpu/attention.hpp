#pragma once

#include "kernels/cpu/workspace.hpp"

namespace troupe::cpu {

/// Makes the copies in order. `rotaries` has one op for each KV layer.
void copy_pages(const Workspace& work, std::span<const RotaryOp* const> rotaries,
                std::span<const PageCopy> copies);
void run_rotary(const Workspace& work, const RotaryOp& op, const Batch& batch);
void run_cache_write(const Workspace& work, const CacheWriteOp& op, const Batch& batch);
void run_attention(const Workspace& work, const AttentionOp& op, const Batch& batch);

}  // namespace troupe::cpu
