#pragma once

#include "kernels/cpu/workspace.hpp"

namespace troupe::cpu {

/// Runs a matmul on `rows` input rows from `first_row`. The output starts at row 0.
void run_matmul(const Workspace& work, const MatmulOp& op, std::size_t first_row, std::size_t rows);

}  // namespace troupe::cpu
