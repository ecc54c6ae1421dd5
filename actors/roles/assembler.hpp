#pragma once

#include "actors/shell/role.hpp"

namespace troupe {

/// Puts one tensor together from the chunks that its loader passes on, hands it over and quits.
class Assembler final : public Role {
 public:
  Assembler(Handle loader, std::uint64_t tensor, Assembly assembly)
      : loader_(std::move(loader)), tensor_(tensor), assembly_(std::move(assembly)) {}

  void accept(const Chunk& chunk);

 private:
  void receive(Envelope& /*envelope*/) override {}
  void on_error(const std::string& text) override;

  Handle loader_;
  std::uint64_t tensor_;
  Assembly assembly_;
};

}  // namespace troupe
