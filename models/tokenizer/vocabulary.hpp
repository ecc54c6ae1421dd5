#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/token.hpp"

namespace troupe::tokenizer {

constexpr Token no_token = -1;
/// Tables are indexed by id, so this bounds what a small file can make us allocate.
constexpr Token max_token = (1 << 22) - 1;

/// Texts and their ids, held in three allocations.
class Vocabulary {
 public:
  /// Adds a text under an id from 0 to max_token. False if either is already taken.
  bool add(std::string_view text, Token token);

  /// The id of a text, or no_token.
  Token find(std::string_view text) const;

  /// The text of an id. It is empty if the id is not in use.
  std::string_view text(Token token) const;

  /// The number of texts.
  Token size() const { return size_; }

  /// One past the highest id.
  Token end() const { return static_cast<Token>(extents_.size()); }

 private:
  struct Extent {
    static constexpr std::uint32_t unused = -1;
    std::uint32_t start = unused;
    std::uint32_t size = 0;
  };
  struct Slot {
    std::uint32_t hash = 0;
    Token token = no_token;
  };

  /// The index of the slot that holds `wanted`, or of the free one where it belongs.
  std::size_t probe(std::string_view wanted, std::uint32_t hash) const;
  void grow();

  std::string texts_;
  std::vector<Extent> extents_;
  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  Token size_ = 0;
};

}  // namespace troupe::tokenizer
