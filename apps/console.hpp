#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

using Clock = std::chrono::steady_clock;

inline double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Writes to stdout at once.
void print_result(std::string_view text);

/// Writes a line to stderr.
void print_note(std::string_view line);

/// A command's text: its argument, or stdin if that is "-" or absent.
std::string read_input(const std::optional<std::string>& argument);

/// "270 MB" or "2.47 GB".
std::string format_bytes(double bytes);

/// Shows a transfer on stderr: in place on a terminal, and as a line every few seconds elsewhere.
class ProgressLine {
 public:
  ~ProgressLine() { erase(); }

  void show(std::string_view what, std::uint64_t done_bytes, std::uint64_t total_bytes);
  void erase();

 private:
  Clock::time_point last_shown_ = Clock::now();
  bool is_drawn_ = false;
};

}  // namespace troupe
