#pragma once

#include <deque>
#include <map>

#include "messages/weights.hpp"
#include "models/checkpoint/checkpoint.hpp"

namespace troupe {

/// Each tensor's digest as it was first read in this run. None comes from a file's size or date.
using KnownDigests = std::map<std::string, std::string>;

/// Goes through the tensors that a node has asked for, part by part. It keeps the disk ahead and
/// this process small, and refuses a tensor that has changed since it was first read.
class Reading {
 public:
  Reading(const Checkpoint& checkpoint, KnownDigests& digests)
      : checkpoint_(checkpoint), digests_(digests) {}

  /// Checks names and shapes, which come from the wire.
  void add(std::vector<WantedTensor> tensors);
  void withdraw(std::vector<std::uint64_t> numbers);

  bool is_done() const { return tensors_.empty(); }
  const WantedTensor& tensor() const { return tensors_.front(); }
  /// How many bytes of tensor() have been read.
  std::size_t offset() const { return offset_; }

  /// The next bytes of tensor(), fewer at its end. They last until the next call.
  std::string_view peek(std::size_t bytes);
  /// Passes the bytes that peek() gave. After a tensor's last, the next tensor follows.
  void advance(std::string_view bytes);
  /// Leaves out the rest of tensor().
  void skip();

 private:
  const JoinedTensor& stored() const { return checkpoint_.stored(tensor().source); }
  void move_pages(std::size_t begin, std::size_t end) const;

  const Checkpoint& checkpoint_;
  KnownDigests& digests_;
  std::deque<WantedTensor> tensors_;
  std::size_t offset_ = 0;
  std::unique_ptr<Digester> digester_;
  /// For bytes that the checkpoint does not hold in one piece.
  std::string scratch_;
};

}  // namespace troupe
