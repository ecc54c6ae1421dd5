#pragma once

#include <filesystem>

#include "actors/transport/descriptor.hpp"
#include "engine/chunks.hpp"

namespace troupe {

/// An entry of the weight cache that is being written. It gets its name last, from the bytes that
/// were written, so no mistake before that can file them under another tensor's digest.
class Draft {
 public:
  explicit Draft(std::uint64_t bytes) : bytes_(bytes) {}
  ~Draft() { discard(); }

  std::uint64_t bytes() const { return bytes_; }
  /// Whether it has room in the cache, and is neither whole nor discarded.
  bool is_open() const { return !path_.empty(); }

  /// Creates its partial file, or throws.
  void open(const std::filesystem::path& path);
  /// The last byte makes it an entry. If it is not open, this does nothing. If it throws, the draft
  /// has been discarded.
  void append(std::string_view bytes);
  void discard();

 private:
  [[noreturn]] void fail_to_write();

  std::uint64_t bytes_;
  std::uint64_t written_bytes_ = 0;
  std::filesystem::path path_;
  /// Both start with the first bytes, since thousands of drafts may be waiting for theirs.
  Descriptor file_;
  std::unique_ptr<Digester> digester_;
};

}  // namespace troupe
