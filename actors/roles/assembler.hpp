#pragma once

#include "actors/shell/role.hpp"

namespace troupe {

/// Puts one tensor together from the chunks that its node passes on, hands it over and quits.
class Assembler final : public Role {
 public:
  Assembler(Handle node, std::uint64_t tensor, Assembly assembly)
      : node_(std::move(node)),

        tensor_(tensor),
        assembly_(std::move(assembly)) {}

 private:
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  Handle node_;
  std::uint64_t tensor_;
  Assembly assembly_;
};

}  // namespace troupe
