#include "models/slicing.hpp"

#include <numeric>
#include <span>

#include "kernels/error.hpp"

namespace troupe {
namespace {

using Shares = std::span<const std::uint16_t>;

/// Deals out `units` in order and in proportion, but at least one to each.
std::vector<Range> deal(std::uint64_t units, Shares shares) {
  const std::uint64_t total = std::accumulate(shares.begin(), shares.end(), std::uint64_t{0});
  std::vector<Range> ranges;
  std::uint64_t passed = 0;
  for (const std::uint16_t share : shares) {
    const std::uint64_t begin = ranges.empty() ? 0 : ranges.back().end;
    const std::uint64_t later = shares.size() - ranges.size() - 1;
    passed += share;
    ranges.push_back(
        {begin, std::clamp((units * passed + total / 2) / total, begin + 1, units - later)});
  }
  return ranges;
}

/// In heads.
struct HeadShare {
  Range query;
  Range kv;
};

std::vector<HeadShare> deal_heads(const Heads& heads, Shares shares) {
  const std::uint64_t group = heads.query_heads / heads.kv_heads;
  std::vector<HeadShare> dealt;
  if (shares.size() <= heads.kv_heads) {
    for (const Range& kv : deal(heads.kv_heads, shares))
      dealt.push_back({{kv.begin * group, kv.end * group}, kv});
    return dealt;
  }
  std::uint64_t kv = 0;
  for (const Range& ranks : deal(shares.size(), even_split(heads.kv_heads).shares)) {
    for (const Range& query : deal(group, shares.subspan(ranks.begin, ranks.size())))
      dealt.push_back({{kv * group + query.begin, kv * group + query.end}, {kv, kv + 1}});
    ++kv;
  }
  return dealt;
}

}  // namespace

Slicing slice(const TensorSpec& tensor, const Block& block, const Split& split) {
  const Shares shares = split.shares;
  if (shares.empty() || std::ranges::count(shares, 0) > 0) fail("every rank must have a share");
  const bool is_embedding = std::holds_alternative<EmbedBlock>(block.body);
  const auto cut = std::ranges::find_if(tensor.axes, [&](const Extent& extent) {
    if (is_embedding) return extent.axis == split.embedding_axis;
    return extent.axis != Axis::hidden && extent.axis != Axis::head;
  });
  if (cut == tensor.axes.end()) return {};

  Slicing slicing{static_cast<std::size_t>(cut - tensor.axes.begin())};
  const auto* attention = std::get_if<AttentionBlock>(&block.body);
  const std::uint32_t units = attention != nullptr ? attention->heads.query_heads : cut->size;
  if (shares.size() > units)
    fail("block {} can be shared by at most {} ranks, not {}", block.name, units, shares.size());
  if (attention == nullptr) {
    slicing.ranges = deal(units, shares);
    return slicing;
  }
  for (const HeadShare& share : deal_heads(attention->heads, shares)) {
    const Range heads = cut->axis == Axis::kv_heads ? share.kv : share.query;
    slicing.ranges.push_back(
        {heads.begin * attention->heads.size, heads.end * attention->heads.size});
  }
  return slicing;
}

std::uint32_t max_ranks(const ModelSpec& model) {
  std::uint32_t most = model.vocabulary;
  for (const Block& block : model.blocks) {
    if (const auto* attention = std::get_if<AttentionBlock>(&block.body))
      most = std::min(most, attention->heads.query_heads);
    if (const auto* mlp = std::get_if<MlpBlock>(&block.body)) most = std::min(most, mlp->width);
  }
  return most;
}

}  // namespace troupe
