#include "actors/weights/cache_folder.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <thread>

#include "actors/log.hpp"
#include "kernels/arithmetic.hpp"
#include "kernels/error.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The cache leaves a tenth of a disk free, or this much of a large one.
constexpr std::uint64_t spare_disk_bytes = std::uint64_t{2} << 30;
constexpr std::uint64_t turn_byte = 0;
// The holder of the turn may be frozen.
constexpr auto turn_patience = 500ms;

std::uint64_t disk_bytes(std::uint64_t bytes) {
  return round_up(bytes, 4096);
}

[[noreturn]] void throw_errno() {
  throw std::system_error(errno, std::generic_category());
}

struct flock lock_of(std::uint64_t byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
}

/// These locks belong to the open file, so two nodes of one process exclude each other too.
bool set_lock(const Descriptor& file, std::uint64_t byte, short type) {
  struct flock lock = lock_of(byte, type);
  return fcntl(file.number(), F_OFD_SETLK, &lock) == 0;
}

bool is_locked_by_another(const Descriptor& file, std::uint64_t byte) {
  struct flock lock = lock_of(byte, F_WRLCK);
  return fcntl(file.number(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool read_exactly(const Descriptor& file, std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = read(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

/// Writing past it would end the process.
std::uint64_t largest_file_bytes() {
  rlimit limit{RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

std::uint64_t random_writer() {
  std::random_device random;
  return std::uniform_int_distribution<std::uint64_t>(turn_byte + 1,
                                                      std::uint64_t{1} << 62)(random);
}

}  // namespace

/// The sole right to count the files, and to add or evict any.
class CacheFolder::Turn {
 public:
  explicit Turn(const Descriptor& lock_file) : lock_file_(lock_file) {
    const auto end = std::chrono::steady_clock::now() + turn_patience;
    while (!set_lock(lock_file_, turn_byte, F_WRLCK)) {
      if (std::chrono::steady_clock::now() > end) fail("another node keeps it locked");
      std::this_thread::sleep_for(1ms);
    }
  }
  Turn(const Turn&) = delete;
  ~Turn() { set_lock(lock_file_, turn_byte, F_UNLCK); }

 private:
  const Descriptor& lock_file_;
};

struct CacheFolder::Room {
  std::uint64_t limit_bytes = 0;
  std::uint64_t used_bytes = 0;
  /// The least recently used is last.
  std::vector<CacheFile> evictable;
  std::uint64_t evictable_bytes = 0;

  /// Evicts nothing unless that is enough.
  bool take(std::uint64_t bytes) {
    if (used_bytes - evictable_bytes + bytes > limit_bytes) return false;
    used_bytes += bytes;
    trim();
    return true;
  }

  void trim() {
    for (; used_bytes > limit_bytes && !evictable.empty(); evictable.pop_back()) {
      unlink(evictable.back().path.c_str());
      used_bytes -= disk_bytes(evictable.back().bytes);
      evictable_bytes -= disk_bytes(evictable.back().bytes);
    }
  }
};

CacheFolder::CacheFolder(const fs::path& folder, std::uint64_t limit_bytes)
    : folder_((folder / "").parent_path()), limit_bytes_(limit_bytes), writer_(random_writer()) {}

Inventory CacheFolder::survey() {
  try {
    join();
    const Turn turn(lock_file_);
    Room room = measure_room(true);
    // A full disk is a reason to add nothing, not to drop what is about to be read.
    room.limit_bytes = limit_bytes_;
    room.trim();
  } catch (const std::runtime_error&) {
    // It may still be read. The first attempt to write reports the cause.
  }
  Inventory inventory;
  for (const CacheFile& file : list_cache_files(folder_)) {
    if (!file.digest.empty()) inventory[file.bytes].insert(file.digest);
  }
  return inventory;
}

bool CacheFolder::restore(const std::string& digest, const WeightShape& shape,
                          const std::weak_ptr<Weight>& weight) {
  const fs::path path = folder_ / entry_name(digest, shape.bytes());
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  mark_used(file.number());
  // What is hashed is the very copy that the device gets, whatever happens to the file meanwhile.
  const std::size_t rows = std::min(chunk_rows(shape), shape.outputs);
  const auto buffer = std::make_unique_for_overwrite<char[]>(rows * shape.row_bytes());
  Digester digester;
  bool is_sound = static_cast<std::uint64_t>(status.st_size) == shape.bytes();
  for (std::size_t row = 0; is_sound && row < shape.outputs; row += rows) {
    const std::shared_ptr<Weight> target = weight.lock();
    if (!target) return false;
    const std::size_t bytes = std::min(rows, shape.outputs - row) * shape.row_bytes();
    is_sound = read_exactly(file, {buffer.get(), bytes});
    if (!is_sound) break;
    digester.add({buffer.get(), bytes});
    target->write_rows(row, {buffer.get(), bytes});
  }
  if (is_sound && digester.digest() == digest) return true;
  log_info(fmt::format("{} is damaged, so its tensor is fetched again", path.string()));
  if (status.st_uid == geteuid()) unlink(path.c_str());
  return false;
}

void CacheFolder::reserve(const Drafts& drafts, bool may_evict) {
  if (!lock_file_) join();
  const Turn turn(lock_file_);
  Room room = measure_room(may_evict);
  const std::uint64_t largest_bytes = largest_file_bytes();
  for (const std::shared_ptr<Draft>& draft : drafts) {
    if (draft->bytes() <= largest_bytes && room.take(disk_bytes(draft->bytes())))
      draft->open(folder_ / partial_name(writer_, drafts_opened_++, draft->bytes()));
  }
}

/// Again for each load, since the user may delete the folder at any time.
void CacheFolder::join() {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  if (mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST) throw_errno();
  Descriptor file(
      open((folder_ / "troupe.lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || !set_lock(file, writer_, F_RDLCK)) throw_errno();
  lock_file_ = std::move(file);
}

/// A partial file counts with the size that it will have.
CacheFolder::Room CacheFolder::measure_room(bool may_evict) const {
  Room room;
  std::uint64_t written_bytes = 0;
  const WallTime future = std::chrono::system_clock::now() + 1min;
  for (CacheFile& file : list_cache_files(folder_)) {
    if (!file.is_this_users) continue;
    if (file.digest.empty() && file.writer != writer_ &&
        !is_locked_by_another(lock_file_, file.writer)) {
      unlink(file.path.c_str());
      continue;
    }
    room.used_bytes += disk_bytes(file.bytes);
    written_bytes += disk_bytes(file.written_bytes);
    // A clock that was set back must not make an entry permanent.
    if (file.last_use > future) file.last_use = {};
    if (!may_evict || file.digest.empty() || file.last_use >= start_) continue;
    room.evictable_bytes += disk_bytes(file.bytes);
    room.evictable.push_back(std::move(file));
  }
  std::ranges::sort(room.evictable, std::greater(), &CacheFile::last_use);
  const fs::space_info disk = fs::space(folder_);
  const std::uint64_t usable_bytes = written_bytes + disk.available;
  const std::uint64_t spare_bytes = std::min<std::uint64_t>(spare_disk_bytes, disk.capacity / 10);
  room.limit_bytes = std::min(limit_bytes_, usable_bytes - std::min(usable_bytes, spare_bytes));
  return room;
}

}  // namespace troupe
