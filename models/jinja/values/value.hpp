#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "models/jinja/values/budget.hpp"

namespace troupe::jinja {

class Value;
class Dict;
struct List;
struct Native;
struct Arguments;
using Items = Vector<Value>;

enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  dict,
  native
};

/// Python's sequence types. They differ in how they print, compare and answer Jinja's tests.
enum class Flavor : std::uint8_t { list, tuple, group, range, view, generator };

/// The part of a Value that lives on the heap.
struct Object {
  virtual ~Object() = default;

  /// Notes that this object owns `part`. Depth is limited, because freeing and comparing recurse.
  void hold(const Value& part);

  int depth = 0;
};

/// A Python value, cheap to copy. Each accessor fails on a value of another type.
class Value {
 public:
  Value() = default;
  template <std::integral T>
  Value(T number)
      : kind_(std::same_as<T, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<std::int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text);
  Value(std::string_view text) : Value(Text(text)) {}
  Value(const char* text) : Value(Text(text)) {}
  Value(Items items, Flavor flavor = Flavor::list);
  Value(Dict dict);
  template <std::derived_from<Native> T>
  Value(std::shared_ptr<T> native) : kind_(Kind::native), object_(std::move(native)) {}

  static Value none();
  /// Jinja's Undefined. A `name` that is a string appears in errors.
  static Value undefined(const Value& name);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is(Flavor flavor) const;
  bool is_integral() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  std::string_view type_name() const;
  const Object* object() const { return object_.get(); }

  std::int64_t integer() const;
  double real() const;
  std::string_view text() const;
  const List& list() const;
  const Dict& dict() const;
  Native& native() const;

  void expect_defined() const;
  /// Fails, saying that this value is not what was `wanted`.
  [[noreturn]] void mismatch(std::string_view wanted) const;

  /// How many characters of a string precede a byte offset.
  std::size_t characters_before(std::size_t offset) const;
  /// The byte offset of a string's character, or its size for the index one past the last.
  std::size_t offset_of(std::size_t character) const;
  /// A part of text() as a value, without a copy.
  Value share(std::string_view part) const;
  /// This string and `tail`. A string that is built up piece by piece takes linear time.
  Value followed_by(std::string_view tail) const;

  /// Whether a string went through `safe` or `escape`, after which `+` escapes the other side.
  bool is_markup() const { return markup_; }
  Value as_markup(bool markup = true) const;

 private:
  struct Buffer;
  struct Span {
    std::uint32_t start, size;
  };
  Buffer& buffer() const;

  Kind kind_ = Kind::undefined;
  bool markup_ = false;
  union {
    std::int64_t integer_ = 0;
    double real_;
    Span span_;
  };
  std::shared_ptr<Object> object_;
};

struct List : Object {
  Items items;
  Flavor flavor = Flavor::list;
  /// How many items a generator has given out.
  mutable std::size_t consumed = 0;
};

/// Keeps the order of insertion.
class Dict : public Object {
 public:
  using Entry = std::pair<Value, Value>;

  const Vector<Entry>& entries() const { return entries_; }
  const Value* find(const Value& key) const;
  void set(const Value& key, const Value& value);

 private:
  std::size_t position(const Value& key) const;

  Vector<Entry> entries_;
  /// Positions by hash, once there are too many entries to scan.
  std::unordered_multimap<std::size_t, std::size_t, std::hash<std::size_t>, std::equal_to<>,
                          Metered<std::pair<const std::size_t, std::size_t>>>
      index_;
};

/// An object with behaviour of its own: a function, a macro, a namespace, `loop`.
struct Native : Object {
  virtual std::string_view type_name() const { return "function"; }
  virtual std::optional<Value> attribute(const Value& /*name*/) { return std::nullopt; }
  virtual bool callable() const { return true; }
  virtual Value call(Arguments& arguments);
};

/// What `namespace()` makes: the only value that a template can change.
struct Namespace : Native {
  std::string_view type_name() const override { return "Namespace"; }
  std::optional<Value> attribute(const Value& name) override;
  bool callable() const override { return false; }

  Dict attributes;
};

}  // namespace troupe::jinja
