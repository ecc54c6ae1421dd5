#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "models/tokenizer/field.hpp"
#include "models/tokenizer/vocabulary.hpp"

namespace troupe::tokenizer {

/// BPE merges by rank: the left and right texts of all of them, end to end.
struct MergeList {
  std::string texts;
  /// Where each left and each right text ends, after a leading zero.
  std::vector<std::uint32_t> bounds{0};
};

/// What a checkpoint's folder says about its tokenizer.
class Files {
 public:
  explicit Files(const std::filesystem::path& folder);
  ~Files();

  /// `tokenizer.json`. The entries of its two large tables are in `vocabulary` and `merges`.
  Field description() const;

  /// `tokenizer_config.json`, or an absent field.
  Field config() const;

  Vocabulary vocabulary;
  MergeList merges;

 private:
  struct Documents;
  std::unique_ptr<Documents> documents_;
};

}  // namespace troupe::tokenizer
