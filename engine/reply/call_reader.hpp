#pragma once

#include <span>

#include "engine/reply/parser.hpp"

namespace troupe::reply {

inline bool is_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/// Adds text to the last piece if that is of the same kind.
void append(std::vector<ReplyPiece>& pieces, ReplyPiece::Kind kind, std::string_view text);

/// Reads a JSON object that may be a call, from the byte after its brace. It gives nothing until it
/// has both the name of a function on offer and the start of the arguments.
class CallReader {
 public:
  enum class Progress : std::uint8_t {
    more,
    /// The byte closed the object.
    closed,
    /// The byte is no part of a call.
    broken,
  };

  /// Where no marker announced a call, only an object of exactly a call's form counts as one.
  CallReader(std::span<const std::string> names, bool is_announced)
      : names_(names), is_announced_(is_announced) {}

  Progress read(char byte, std::vector<ReplyPiece>& pieces);

  bool is_call() const { return is_call_; }

 private:
  enum class Place : std::uint8_t {
    before_key,
    key,
    before_colon,
    before_value,
    value,
    after_value
  };

  Progress read_item(char byte, std::vector<ReplyPiece>& pieces);
  Progress end_key();
  Progress end_value();
  Progress close(std::vector<ReplyPiece>& pieces);
  void pass_on(std::vector<ReplyPiece>& pieces);
  bool is_in_arguments() const;

  std::span<const std::string> names_;
  bool is_announced_;
  bool is_call_ = false;
  Place place_ = Place::before_key;

  /// The key or value being read.
  std::string item_;
  std::size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;

  std::string key_;
  std::string name_;
  /// What has not been passed on.
  std::string arguments_;
  bool has_arguments_ = false;
};

}  // namespace troupe::reply
