#include "apps/console.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "apps/options.hpp"
#include "kernels/error.hpp"
#include "kernels/printable.hpp"

namespace troupe {
namespace {

// Far more text than any context holds.
constexpr std::size_t max_input_bytes = 256 << 20;
constexpr const char* erase_line = "\r\x1b[K";

}  // namespace

void print_result(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to stdout: {}", std::strerror(errno));
  }
}

void print_note(std::string_view line) {
  std::fputs((printable(line) + '\n').c_str(), stderr);
}

std::string read_input(const std::optional<std::string>& argument) {
  if (argument && *argument != "-") return *argument;
  if (!argument && isatty(STDIN_FILENO) != 0)
    throw UsageError("give a text, or - to read it from stdin");
  std::string text;
  char block[1 << 16];
  while (const std::size_t count = std::fread(block, 1, sizeof block, stdin)) {
    text.append(block, count);
    if (text.size() > max_input_bytes) fail("the input is past the limit of 256 MiB; split it");
  }
  if (std::ferror(stdin) != 0) fail("cannot read stdin: {}", std::strerror(errno));
  return text;
}

std::string format_bytes(double bytes) {
  return bytes < 1e9 ? fmt::format("{:.{}f} MB", bytes / 1e6, bytes < 1e7 ? 1 : 0)
                     : fmt::format("{:.2f} GB", bytes / 1e9);
}

void ProgressLine::show(std::string_view what, std::uint64_t done_bytes,
                        std::uint64_t total_bytes) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (seconds_between(last_shown_, Clock::now()) < (on_terminal ? 0.1 : 2)) return;
  last_shown_ = Clock::now();
  const std::string line = fmt::format("{}: {} of {} ({}%)", printable(what),
                                       format_bytes(static_cast<double>(done_bytes)),
                                       format_bytes(static_cast<double>(total_bytes)),
                                       total_bytes == 0 ? 100 : 100 * done_bytes / total_bytes);
  if (!on_terminal) return print_note(line);
  std::fputs((erase_line + line).c_str(), stderr);
  is_drawn_ = true;
}

void ProgressLine::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs(erase_line, stderr);
}

}  // namespace troupe
