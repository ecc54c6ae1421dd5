#pragma once

#include "kernels/token.hpp"
#include "models/model.hpp"

namespace troupe::test {

using Row = std::vector<double>;
using Rows = std::vector<Row>;

/// Runs a shard on one whole sequence, with plain loops in double precision and no cache. Returns
/// the residual or, from the last shard, each row's log-probabilities.
Rows run_reference(const Model& model, ShardSpec shard, const std::vector<Token>& tokens,
                   Rows residual);

/// The nearest value of FP8 E4M3. Ties go to the even one.
double nearest_fp8(double value);

}  // namespace troupe::test
