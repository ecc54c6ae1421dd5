#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <queue>
#include <span>
#include <vector>

#include "kernels/token.hpp"

namespace troupe {

/// Stands for all the tokens before a page. It is a SHA-256, so no prompt can be made to collide.
using PrefixDigest = std::array<unsigned char, 32>;

PrefixDigest extended(const PrefixDigest& before, std::span<const Token> page);

/// Hands out KV page numbers, and remembers what pages hold until they are needed for something
/// else.
class PageCache {
 public:
  struct Match {
    std::uint32_t page = 0;
    std::size_t tokens = 0;
  };

  explicit PageCache(std::uint32_t pages) : capacity_(pages) {}
  PageCache(PageCache&&) = default;
  PageCache& operator=(PageCache&&) = default;

  std::uint32_t used() const { return used_; }
  std::uint32_t available() const { return capacity_ - used_; }
  /// Pages that no sequence uses, but a later one may.
  std::uint32_t cached() const { return idle_full_.size() + idle_partial_.size(); }

  /// A blank page, of which one must be available. The lowest comes first, so that workers touch
  /// as little memory as they can.
  std::uint32_t take();
  void share(std::uint32_t page);
  void release(std::uint32_t page);

  /// Notes what a page in use holds for every later step.
  void record(std::uint32_t page, const PrefixDigest& before, std::span<const Token> tokens);
  /// The page that holds the most of `tokens` after the same prefix.
  Match find(const PrefixDigest& before, std::span<const Token> tokens) const;
  /// Whether little would be lost by writing on in a matched page, rather than in a copy of it.
  bool is_expendable(Match match) const;

  void note_write(std::uint32_t page, std::uint64_t step) { pages_[page].written_in = step; }
  bool is_written_in(std::uint32_t page, std::uint64_t step) const {
    return pages_[page].written_in == step;
  }

 private:
  using Index = std::map<std::pair<PrefixDigest, std::vector<Token>>, std::uint32_t>;

  struct Page {
    std::uint32_t users = 0;
    std::uint64_t written_in = UINT64_MAX;
    std::optional<Index::iterator> entry;
    /// Its place in an idle list, while it has an entry and no users.
    std::list<std::uint32_t>::iterator idle;
  };

  std::size_t tokens_in(std::uint32_t page) const;
  std::list<std::uint32_t>& idle_list_of(std::uint32_t page);
  void forget(std::uint32_t page);
  void evict_oldest(std::list<std::uint32_t>& idle);

  std::uint32_t capacity_;
  std::uint32_t used_ = 0;
  /// Those that have ever been taken.
  std::vector<Page> pages_;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> blank_;
  Index index_;
  /// Oldest first.
  std::list<std::uint32_t> idle_full_;
  std::list<std::uint32_t> idle_partial_;
};

}  // namespace troupe
