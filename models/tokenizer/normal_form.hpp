#pragma once

#include <string>
#include <string_view>

namespace troupe::tokenizer {

/// One of Unicode's four normalization forms.
struct NormalForm {
  bool composed;
  bool compatible;
};

/// Valid UTF-8 in a normal form.
std::string to_normal_form(std::string_view text, NormalForm form);

}  // namespace troupe::tokenizer
