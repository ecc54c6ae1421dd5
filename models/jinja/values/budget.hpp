#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace troupe::jinja {

/// What one rendering may use. A step is one node of the template or a comparable amount of work.
struct Limits {
  std::size_t steps = 100'000'000;
  /// Below 4096, since strings keep 32-bit offsets.
  std::size_t memory_mib = 512;
  int recursion = 1500;
};

/// While it lives, it meters the work, memory and recursion of its thread, and fails past a limit.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  ~Budget();
};

void spend(std::size_t steps);

/// Spends the steps that it takes to copy or search so many bytes.
inline void spend_on_bytes(std::size_t bytes) {
  spend(1 + bytes / 64);
}

/// Counts one level of recursion for as long as it lives.
class Descent {
 public:
  Descent();
  Descent(const Descent&) = delete;
  ~Descent();
};

/// Fails unless the budget has room for `count` things of `size` bytes.
void expect_room(std::size_t count, std::size_t size);
void* allocate_metered(std::size_t count, std::size_t size);
void free_metered(void* address, std::size_t bytes);

/// The allocator of all that a template can make grow, so that no filter has to check sizes.
template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class Other>
  Metered(const Metered<Other>&) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_metered(count, size())); }
  void deallocate(T* address, std::size_t count) { free_metered(address, count * size()); }
  bool operator==(const Metered&) const = default;

  static std::size_t size() { return sizeof(T); }  // NOLINT(bugprone-sizeof-expression)
};

using Text = std::basic_string<char, std::char_traits<char>, Metered<char>>;

template <class T>
using Vector = std::vector<T, Metered<T>>;

template <class T, class... Args>
std::shared_ptr<T> make(Args&&... arguments) {
  return std::allocate_shared<T>(Metered<T>(), std::forward<Args>(arguments)...);
}

}  // namespace troupe::jinja
