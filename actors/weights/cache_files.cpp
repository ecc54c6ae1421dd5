#include "actors/weights/cache_files.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "engine/chunks.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

/// Takes a number, and the character after it, off the front. Gives 0 if there is none.
std::uint64_t take_number(std::string_view& text) {
  std::uint64_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(std::min<std::size_t>(text.size(), end - text.data() + 1));
  return number;
}

/// A name is ours only if what is read from it spells it again.
bool read_name(const std::string& name, CacheFile& file) {
  std::string_view rest = name;
  if (name.find_first_not_of("0123456789abcdef") == Digester::digits) {
    file.digest = rest.substr(0, Digester::digits);
    rest.remove_prefix(Digester::digits + 1);
    file.bytes = take_number(rest);
    return name == entry_name(file.digest, file.bytes);
  }
  file.writer = take_number(rest);
  const std::uint64_t serial = take_number(rest);
  file.bytes = take_number(rest);
  return name == partial_name(file.writer, serial, file.bytes);
}

}  // namespace

std::string entry_name(std::string_view digest, std::uint64_t bytes) {
  return fmt::format("{}-{}.tensor", digest, bytes);
}

std::string partial_name(std::uint64_t writer, std::uint64_t serial, std::uint64_t bytes) {
  return fmt::format("{:019}-{}-{}.partial", writer, serial, bytes);
}

std::vector<CacheFile> list_cache_files(const fs::path& folder) {
  std::vector<CacheFile> files;
  std::error_code problem;
  for (fs::directory_iterator item(folder, problem), end; !problem && item != end;
       item.increment(problem)) {
    CacheFile file{item->path()};
    struct stat status {};
    if (!read_name(file.path.filename(), file) || lstat(file.path.c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    file.written_bytes = status.st_size;
    file.last_use += std::chrono::duration_cast<WallTime::duration>(
        std::chrono::seconds(status.st_mtim.tv_sec) +
        std::chrono::nanoseconds(status.st_mtim.tv_nsec));
    file.is_this_users = status.st_uid == geteuid();
    files.push_back(std::move(file));
  }
  return files;
}

/// The kernel's own "now" may lag by a tick, which would put a use before the start of its run.
void mark_used(int file) {
  std::array<timespec, 2> times{timespec{.tv_nsec = UTIME_OMIT}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  futimens(file, times.data());
}

}  // namespace troupe
