#pragma once

#include "actors/roles/node.hpp"

namespace troupe {

/// Runs steps through its blocks, on weights and KV that it borrows, and sends them along the
/// route.
class Shard final : public Role {
 public:
  Shard(Handle node, Handle owner) : node_(std::move(node)), owner_(std::move(owner)) {}

  void take_loan(Loan loan);

 private:
  struct Worker;

  bool is_on_token_path() const override { return true; }
  void start() override;
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  void assign(const Assignment& assignment, const std::vector<Handle>& handles);
  void link(const Address& address);
  void lose_link(const std::string& text);
  void get_ready();
  void run(Step step);
  Worker worker() const;

  Handle node_;
  Handle owner_;
  Handle next_;
  std::uint64_t plan_ = 0;
  /// Whether the next shard is reached over a connection that this one asked for.
  bool has_link_ = false;
  bool awaits_offer_ = false;
  bool makes_offer_ = false;
  std::optional<LinkOffer> offer_;
  Loan loan_;
  std::size_t steps_queued_ = 0;
};

}  // namespace troupe
