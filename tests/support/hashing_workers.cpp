#include "tests/support/hashing_workers.hpp"

#include <algorithm>

#include "engine/batching/steerer.hpp"
#include "kernels/error.hpp"

namespace troupe::test {
namespace {

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

}  // namespace

HashingWorkers::HashingWorkers(const BatcherOptions& options)
    : options_(options), slots_(std::size_t{options.kv_pages} * page_tokens) {}

StepResult HashingWorkers::run(const Step& step) {
  for (const PageCopy& copy : step.copies) {
    for (std::size_t slot = 0; slot < page_tokens; ++slot) {
      const Slot& from = slots_.at(std::size_t{copy.from} * page_tokens + slot);
      slots_.at(std::size_t{copy.to} * page_tokens + slot) = {from.hash,
                                                              from.rotation + copy.shift};
    }
  }
  StepResult result{step.plan, step.id};
  std::vector<std::uint64_t> all_seen;
  std::size_t rows = 0;
  for (const SequenceStep& sequence : step.sequences) {
    std::uint64_t before = seen(sequence, sequence.first_position);
    const std::size_t first_scored = sequence.tokens.size() - sequence.scored_rows();
    for (std::size_t row = 0; row < sequence.tokens.size(); ++row, ++rows) {
      Token token = sequence.tokens[row];
      if (const auto index = earlier_index(token)) token = last_.at(*index).chosen.token;
      const std::size_t position = sequence.first_position + row;
      const std::uint64_t hash = mix(before, token + 1);
      slots_.at(std::size_t{sequence.pages.at(position / page_tokens)} * page_tokens +
                position % page_tokens) = {hash, position + sequence.dropped_tokens};
      before = mix(before, hash + position);
      if (row < first_scored) continue;
      const std::size_t scored = row - first_scored;
      if (scored < sequence.targets.size()) {
        result.predictions.push_back(predict(hash, token, sequence.targets[scored], {}));
      } else {
        result.predictions.push_back(predict(
            hash, token, std::nullopt,
            sequence.steering.empty() ? Steering()
                                      : sequence.steering.at(scored - sequence.targets.size())));
      }
    }
    all_seen.push_back(before);
  }
  if (rows > max_step_rows) fail("a step has {} rows", rows);
  // A device writes all rows of a layer before any reads, so no later write may matter.
  for (std::size_t index = 0; index < all_seen.size(); ++index) {
    const SequenceStep& sequence = step.sequences[index];
    if (seen(sequence, sequence.first_position + sequence.tokens.size()) != all_seen[index])
      fail("a step overwrites what it reads");
  }
  last_ = result.predictions;
  return result;
}

std::vector<Prediction> HashingWorkers::expected(const Request& request) const {
  std::vector<Token> history = request.prompt;
  std::vector<std::uint64_t> window;
  std::vector<Prediction> predictions;
  Steerer steerer(options_.vocabulary);
  std::shared_ptr<const Constraint> constraint = request.rules.constraint;
  const std::size_t limit = std::min<std::size_t>(request.prompt.size() + request.max_tokens,
                                                  options_.slides ? SIZE_MAX : options_.context);
  std::uint64_t before = 0;
  for (std::size_t position = 0; position + 1 < limit; ++position) {
    if (window.size() == options_.context) {
      window.erase(window.begin() + page_tokens, window.begin() + 2L * page_tokens);
      before = 0;
      for (std::size_t at = 0; at < window.size(); ++at) before = mix(before, window[at] + at);
    }
    const std::uint64_t hash = mix(before, history[position] + 1);
    before = mix(before, hash + window.size());
    window.push_back(hash);
    if (position + 1 < request.prompt.size()) {
      if (request.scores_prompt)
        predictions.push_back(predict(hash, history[position], history[position + 1], {}));
      continue;
    }
    predictions.push_back(
        predict(hash, history[position], std::nullopt,
                steerer.steer(request, history, request.prompt.size(), constraint.get())));
    history.push_back(predictions.back().chosen.token);
    if (std::ranges::count(request.end_tokens, history.back()) > 0) break;
    if (constraint) constraint = constraint->after(history.back());
  }
  return predictions;
}

std::uint64_t HashingWorkers::seen(const SequenceStep& sequence, std::size_t count) const {
  std::uint64_t hash = 0;
  for (std::size_t at = 0; at < count; ++at) {
    const Slot& slot = slots_.at(std::size_t{sequence.pages.at(at / page_tokens)} * page_tokens +
                                 at % page_tokens);
    hash = mix(hash, slot.hash + slot.rotation - sequence.dropped_tokens);
  }
  return hash;
}

Prediction HashingWorkers::predict(std::uint64_t hash, Token token, std::optional<Token> target,
                                   const Steering& steering) const {
  const auto vocabulary = static_cast<Token>(options_.vocabulary);
  const auto is_allowed = [&](Token candidate) {
    return (steering.allowed.empty() || allows(steering.allowed, candidate)) &&
           std::ranges::none_of(steering.biases, [&](const Bias& bias) {
             return bias.token == candidate && bias.amount < -1;
           });
  };
  Token next = (hash % 16 == 0 ? static_cast<Token>(hash >> 40) : 3 * token + 1) % vocabulary;
  for (Token tried = 0; tried < vocabulary && !is_allowed(next); ++tried)
    next = (next + 1) % vocabulary;
  return {{target.value_or(next), -static_cast<float>(hash >> 40) * 0x1p-28F}};
}

}  // namespace troupe::test
