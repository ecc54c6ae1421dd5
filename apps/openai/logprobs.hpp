#pragma once

#include "apps/openai/request/order.hpp"

namespace troupe::openai {

/// The `logprobs` of a choice or a chunk, in its endpoint's form. It is written as tokens come, so
/// that the end of a long answer holds up no other stream.
class Logprobs {
 public:
  Logprobs(Endpoint endpoint, const ServedModel& served) : endpoint_(endpoint), served_(&served) {}

  /// `offset` counts characters from the start of the prompt.
  void add(const Prediction& prediction, std::size_t offset);
  /// An echoed prompt's first token, which nothing predicts.
  void add_first(Token token);

  std::size_t bytes() const { return tokens_.size() + alternatives_.size(); }
  std::string json() const;

 private:
  std::string bytes_of(Token token) const;
  std::string chat_members(const Candidate& candidate) const;

  Endpoint endpoint_;
  const ServedModel* served_;
  // The insides of lists. A chat has only the first.
  std::string tokens_;
  std::string values_;
  std::string alternatives_;
  std::string offsets_;
};

}  // namespace troupe::openai
