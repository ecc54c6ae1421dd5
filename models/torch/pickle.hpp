#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace troupe::torch {

/// The opcodes that a dictionary of tensors needs, under their names in Python's pickletools.
enum class Opcode : unsigned char {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  build = 'b',
  global = 'c',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  short_binunicode = 0x8C,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

/// A value in a pickle. Values may be shared, and may contain themselves.
struct Value {
  enum class Kind { none, number, text, tuple, dict, storage_type, function, storage, tensor };

  Kind kind;
  std::int64_t number = 0;
  /// A text, or the name of a storage type or function without its module.
  std::string_view text;
  /// A tuple's items, or a dict's keys and values in turn. A storage or tensor has one: the tuple
  /// that describes it.
  std::vector<const Value*> items;
};

/// The data in a pickle that `torch.save` wrote. Nothing is called: the three functions that
/// rebuild a dictionary of tensors are only noted, and any other name or opcode is refused.
class Pickle {
 public:
  /// `bytes` must outlive it.
  Pickle(std::string_view bytes, const std::string& file);
  Pickle(const Pickle&) = delete;

  const Value& root() const { return *root_; }

 private:
  std::deque<Value> values_;
  const Value* root_;
};

}  // namespace troupe::torch
