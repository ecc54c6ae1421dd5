#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// Passes streamed text on up to the first stop string, holding back what may be the start of one.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stops);

  /// Returns the text that is now certain.
  std::string push(std::string_view text);

  /// Returns what was held back, when no more text will come.
  std::string finish();

  bool has_stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace troupe
