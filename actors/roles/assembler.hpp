#pragma once

#include "actors/shell/role.hpp"

namespace troupe {

/// Puts one tensor together from the chunks that its node passes on, hands it over and quits.
class Assembler final : public Role {
 public:
  Assembler(Handle node, Handle feeder, std::uint64_t tensor, Assembly assembly)
      : node_(std::move(node)),
        feeder_(std::move(feeder)),
        tensor_(tensor),
        assembly_(std::move(assembly)) {}

 private:
  void receive(Envelope& envelope) override;
  void on_error(const std::string& text) override;

  Handle node_;
  Handle feeder_;
  std::uint64_t tensor_;
  Assembly assembly_;
};

}  // namespace troupe
