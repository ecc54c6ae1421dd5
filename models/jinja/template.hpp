#pragma once

#include <functional>
#include <string>
#include <vector>

#include "models/jinja/values/value.hpp"

namespace troupe::jinja {

struct Statement;

/// A parsed Jinja template, with the settings that `transformers` uses for chats.
class Template {
 public:
  /// Errors start with `origin` and the line at fault.
  Template(std::string_view source, std::string origin);

  /// Thread-safe. `variables` is called under the budget, so that the input counts towards it.
  std::string render(const std::function<Dict()>& variables, const Limits& limits = {}) const;

 private:
  std::string origin_;
  std::shared_ptr<const std::vector<Statement>> body_;
};

}  // namespace troupe::jinja
