#include "engine/reply/call_reader.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace troupe::reply {
namespace {

/// Empty unless `json` is a string.
std::string unquote(const std::string& json) {
  if (!json.starts_with('"')) return {};
  const auto parsed = nlohmann::json::parse(json, nullptr, false);
  return parsed.is_string() ? parsed.get<std::string>() : std::string();
}

}  // namespace

void append(std::vector<ReplyPiece>& pieces, ReplyPiece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind) pieces.push_back({kind});
  pieces.back().text += text;
}

CallReader::Progress CallReader::read(char byte, std::vector<ReplyPiece>& pieces) {
  if (place_ == Place::key || place_ == Place::value) return read_item(byte, pieces);
  if (is_space(byte)) return Progress::more;
  if (byte == '}' && (place_ == Place::before_key || place_ == Place::after_value))
    return close(pieces);
  if (place_ == Place::before_value || (place_ == Place::before_key && byte == '"')) {
    place_ = place_ == Place::before_key ? Place::key : Place::value;
    item_.clear();
    return read_item(byte, pieces);
  }
  if (place_ == Place::before_colon && byte == ':') {
    place_ = Place::before_value;
  } else if (place_ == Place::after_value && byte == ',') {
    place_ = Place::before_key;
  } else {
    return Progress::broken;
  }
  return Progress::more;
}

CallReader::Progress CallReader::read_item(char byte, std::vector<ReplyPiece>& pieces) {
  if (is_in_string_) {
    is_in_string_ = is_escaped_ || byte != '"';
    is_escaped_ = !is_escaped_ && byte == '\\';
  } else if (byte == '<') {
    // A marker, after arguments that lack a closing brace.
    return Progress::broken;
  } else if (depth_ == 0 && (byte == ',' || byte == '}' || byte == ']' || is_space(byte))) {
    return end_value() == Progress::more ? read(byte, pieces) : Progress::broken;
  } else {
    is_in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    if (byte == '}' || byte == ']') --depth_;
  }
  item_ += byte;
  if (is_in_arguments() && item_.front() == '{') arguments_ += byte;

  Progress progress = Progress::more;
  if (!is_in_string_ && depth_ == 0 && (byte == '"' || byte == '}' || byte == ']'))
    progress = place_ == Place::key ? end_key() : end_value();
  if (progress == Progress::more) pass_on(pieces);
  return progress;
}

CallReader::Progress CallReader::end_key() {
  key_ = unquote(item_);
  place_ = Place::before_colon;
  const bool is_usual =
      key_ == "name" || key_ == "parameters" || key_ == "arguments" || key_ == "type";
  return is_usual || is_announced_ || is_call_ ? Progress::more : Progress::broken;
}

CallReader::Progress CallReader::end_value() {
  if (is_in_arguments()) {
    has_arguments_ = true;
    if (!item_.starts_with('{')) {
      // Some models write the arguments as the API does, inside a string.
      arguments_ = item_ == "null" ? "{}" : unquote(item_);
      if (!is_announced_ || !arguments_.starts_with('{')) return Progress::broken;
    }
  } else if (key_ == "name" && name_.empty()) {
    name_ = unquote(item_);
    if (std::ranges::find(names_, name_) == names_.end()) return Progress::broken;
  }
  place_ = Place::after_value;
  return Progress::more;
}

CallReader::Progress CallReader::close(std::vector<ReplyPiece>& pieces) {
  if (!has_arguments_ && is_announced_) arguments_ = "{}";
  pass_on(pieces);
  return Progress::closed;
}

void CallReader::pass_on(std::vector<ReplyPiece>& pieces) {
  if (name_.empty() || arguments_.empty()) return;
  if (!std::exchange(is_call_, true)) pieces.push_back({ReplyPiece::Kind::call, name_});
  append(pieces, ReplyPiece::Kind::arguments, std::exchange(arguments_, {}));
}

bool CallReader::is_in_arguments() const {
  return place_ == Place::value && !has_arguments_ && (key_ == "arguments" || key_ == "parameters");
}

}  // namespace troupe::reply
