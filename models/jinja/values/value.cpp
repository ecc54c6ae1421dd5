#include "models/jinja/values/value.hpp"

#include <algorithm>
#include <array>

#include "kernels/error.hpp"
#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {
namespace {

constexpr int max_value_depth = 200;
constexpr std::size_t max_scanned_entries = 12;

bool starts_character(char byte) {
  return (byte & 0xC0) != 0x80;
}

std::size_t hash_of(const Value& key) {
  if (key.is_number()) return std::hash<double>()(key.real());
  if (key.is(Kind::string)) {
    spend_on_bytes(key.text().size());
    return std::hash<std::string_view>()(key.text());
  }
  std::size_t hash = 0;
  if (key.is(Kind::list)) {
    spend(key.list().items.size());
    for (const Value& item : key.list().items) hash = hash * 31 + hash_of(item);
  }
  return hash;
}

}  // namespace

/// Bytes that strings share. They only ever grow at the end, and never move.
struct Value::Buffer : Object {
  static constexpr std::size_t block = 64;

  void index_from(std::size_t start) {
    for (std::size_t end = 0; start < bytes.size(); start = end) {
      if (start > 0 && start % block == 0) block_starts.push_back(characters);
      end = std::min(bytes.size(), (start / block + 1) * block);
      characters += count(start, end);
    }
  }

  std::uint32_t count(std::size_t start, std::size_t end) const {
    return std::count_if(bytes.data() + start, bytes.data() + end, starts_character);
  }

  std::size_t characters_before(std::size_t offset) const {
    if (characters == bytes.size()) return offset;
    const std::size_t blocks = std::min(offset / block, block_starts.size());
    return (blocks > 0 ? block_starts[blocks - 1] : 0) + count(blocks * block, offset);
  }

  std::size_t offset_of(std::size_t character) const {
    if (characters == bytes.size()) return character;
    const auto after = std::upper_bound(block_starts.begin(), block_starts.end(), character);
    std::size_t offset = (after - block_starts.begin()) * block;
    for (std::size_t seen = characters_before(offset); offset < bytes.size(); ++offset) {
      if (starts_character(bytes[offset]) && seen++ == character) break;
    }
    return offset;
  }

  Text bytes;
  /// The number of characters before each block but the first, so that indexing needs no scan.
  Vector<std::uint32_t> block_starts;
  std::uint32_t characters = 0;
  /// False for a template's constants, which threads share.
  bool growable = false;
};

void Object::hold(const Value& part) {
  depth = std::max(depth, 1 + (part.object() ? part.object()->depth : 0));
  if (depth > max_value_depth) fail("a value nests deeper than the limit of {}", max_value_depth);
}

Value::Value(Text text)
    : kind_(Kind::string),
      span_{0, static_cast<std::uint32_t>(text.size())},
      object_(make<Buffer>()) {
  buffer().bytes = std::move(text);
  buffer().index_from(0);
}

Value::Value(Items items, Flavor flavor) : kind_(Kind::list) {
  auto made = make<List>();
  for (const Value& item : items) made->hold(item);
  made->items = std::move(items);
  made->flavor = flavor;
  object_ = std::move(made);
}

Value::Value(Dict dict) : kind_(Kind::dict), object_(make<Dict>(std::move(dict))) {}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::undefined(const Value& name) {
  Value value = name.is(Kind::string) ? name.as_markup(false) : Value();
  value.kind_ = Kind::undefined;
  return value;
}

bool Value::is(Flavor flavor) const {
  return is(Kind::list) && list().flavor == flavor;
}

std::string_view Value::type_name() const {
  static constexpr std::array kinds{"Undefined", "None", "bool", "int", "float", "str", "", "dict"};
  static constexpr std::array flavors{"list", "tuple", "tuple", "range", "dict view", "generator"};
  if (is(Kind::native)) return native().type_name();
  return is(Kind::list) ? flavors[static_cast<int>(list().flavor)] : kinds[static_cast<int>(kind_)];
}

void Value::expect_defined() const {
  if (!is(Kind::undefined)) return;
  if (!object_) fail("a value is undefined");
  Value name = *this;
  name.kind_ = Kind::string;
  fail("'{:.100}' is undefined", name.text());
}

void Value::mismatch(std::string_view wanted) const {
  expect_defined();
  fail("expected {}, not {}", wanted, type_name());
}

std::int64_t Value::integer() const {
  if (!is_integral()) mismatch("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) mismatch("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

Value::Buffer& Value::buffer() const {
  if (!is(Kind::string)) mismatch("a string");
  return static_cast<Buffer&>(*object_);
}

std::string_view Value::text() const {
  const char* bytes = buffer().bytes.data();
  return {bytes + span_.start, span_.size};
}

const List& Value::list() const {
  if (!is(Kind::list)) mismatch("a list");
  return static_cast<const List&>(*object_);
}

const Dict& Value::dict() const {
  if (!is(Kind::dict)) mismatch("a dict");
  return static_cast<const Dict&>(*object_);
}

Native& Value::native() const {
  if (!is(Kind::native)) mismatch("a function");
  return static_cast<Native&>(*object_);
}

std::size_t Value::characters_before(std::size_t offset) const {
  return buffer().characters_before(span_.start + offset) - buffer().characters_before(span_.start);
}

std::size_t Value::offset_of(std::size_t character) const {
  return buffer().offset_of(buffer().characters_before(span_.start) + character) - span_.start;
}

Value Value::share(std::string_view part) const {
  Value value = *this;
  value.span_ = {static_cast<std::uint32_t>(part.data() - buffer().bytes.data()),
                 static_cast<std::uint32_t>(part.size())};
  return value;
}

Value Value::followed_by(std::string_view tail) const {
  Buffer& shared = buffer();
  const std::size_t end = span_.start + span_.size;
  const std::size_t size = span_.size + tail.size();
  const bool last = shared.growable && end == shared.bytes.size();
  if (last && end + tail.size() <= shared.bytes.capacity()) {
    spend_on_bytes(tail.size());
    shared.bytes.append(tail);
    shared.index_from(end);
    return share({text().data(), size}).as_markup(false);
  }
  Text joined;
  joined.reserve(size + (last ? span_.size / 2 : 0) + 64);
  Value value(std::move(joined.append(text()).append(tail)));
  value.buffer().growable = true;
  return value;
}

Value Value::as_markup(bool markup) const {
  Value value = *this;
  value.markup_ = markup;
  return value;
}

std::size_t Dict::position(const Value& key) const {
  if (index_.empty()) {
    const auto has_key = [&](const Entry& entry) { return equal(entry.first, key); };
    return std::find_if(entries_.begin(), entries_.end(), has_key) - entries_.begin();
  }
  for (auto [at, end] = index_.equal_range(hash_of(key)); at != end; ++at) {
    spend(1);
    if (equal(entries_[at->second].first, key)) return at->second;
  }
  return entries_.size();
}

const Value* Dict::find(const Value& key) const {
  const std::size_t at = position(key);
  return at < entries_.size() ? &entries_[at].second : nullptr;
}

void Dict::set(const Value& key, const Value& value) {
  if (key.is(Kind::dict) || key.is(Flavor::list)) fail("a {} cannot be a key", key.type_name());
  hold(key);
  hold(value);
  if (const std::size_t at = position(key); at < entries_.size()) {
    entries_[at].second = value;
    return;
  }
  entries_.emplace_back(key, value);
  while (entries_.size() > max_scanned_entries && index_.size() < entries_.size()) {
    index_.emplace(hash_of(entries_[index_.size()].first), index_.size());
  }
}

Value Native::call(Arguments& /*arguments*/) {
  fail("a {} cannot be called", type_name());
}

std::optional<Value> Namespace::attribute(const Value& name) {
  const Value* found = attributes.find(name);
  return found ? std::optional(*found) : std::nullopt;
}

}  // namespace troupe::jinja
