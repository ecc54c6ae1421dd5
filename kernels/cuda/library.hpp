#pragma once

#include <string>

namespace troupe::cuda {

/// A shared library that is loaded only when it is needed, so that Troupe starts without it. It is
/// never unloaded.
class Library {
 public:
  /// Uses the copy that the process already has, if that defines `symbol`.
  Library(const std::string& file, const char* symbol);

  template <class Function>
  Function* find(const char* symbol) {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  /// Empty if the library, and every function asked of it, was found.
  const std::string& problem() const { return problem_; }

 private:
  void* address_of(const char* symbol);

  void* handle_ = nullptr;
  std::string problem_;
};

/// Declares a member for a function of the member `library`, with the type that its header gives.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TROUPE_IMPORT(name) decltype(::name)* name = library.find<decltype(::name)>(#name)

}  // namespace troupe::cuda
