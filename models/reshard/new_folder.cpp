#include "models/reshard/new_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "kernels/error.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr const char* descriptors = "/proc/self/fd";

dev_t device_of(const fs::path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return status.st_dev;
}

/// The folders above a new one are made only when it is published.
fs::path nearest_existing(fs::path path) {
  while (!fs::exists(path)) path = path.parent_path();
  return path;
}

/// Some file systems cannot sync a folder, and need not.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

NewFolder::File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void NewFolder::File::write(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EFAULT)
      fail("a model file shrank while it was being read; try again");
    check(written > 0);
    offset += written;
    bytes.remove_prefix(written);
  }
}

void NewFolder::File::start_flush(std::uint64_t offset, std::uint64_t size) const {
  sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                  SYNC_FILE_RANGE_WRITE);
}

void NewFolder::File::check(bool succeeded) const {
  if (!succeeded)
    fail("cannot write {}: {}; nothing was written", shown_.string(), std::strerror(errno));
}

NewFolder::NewFolder(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  if (!fs::exists(fs::symlink_status(path_))) return;
  if (!fs::is_directory(path_) || !fs::is_empty(path_))
    fail("{} exists already, and is never overwritten; name a new folder", path.string());
  if (device_of(path_) != device_of(path_.parent_path()) || fs::equivalent(path_, ".")) {
    fail(
        "{} is a mount point or the current folder, so it cannot be replaced in one step; name a "
        "new folder in it",
        path.string());
  }
}

NewFolder::~NewFolder() {
  // On NFS, a folder with open files cannot be removed.
  files_.clear();
  std::error_code ignored;
  if (!hidden_.empty()) fs::remove_all(hidden_, ignored);
}

void NewFolder::require_space(std::uint64_t bytes) const {
  const fs::space_info space = fs::space(nearest_existing(path_));
  // Some file systems report no size at all.
  if (space.capacity == 0 || space.available >= bytes) return;
  fail("no space for {}: it needs {:.1f} MB, and the disk has {:.1f} MB free", path_.string(),
       static_cast<double>(bytes) / 1e6, static_cast<double>(space.available) / 1e6);
}

const NewFolder::File& NewFolder::add(const std::string& name, std::uint64_t size) {
  File& file = files_.emplace_back(name, path_ / name);
  if (fs::exists(descriptors))
    file.descriptor_ =
        open(nearest_existing(path_.parent_path()).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (file.descriptor_ < 0) {
    file.is_named_ = true;
    file.descriptor_ =
        open(hidden_path(name).c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    file.check(file.descriptor_ >= 0);
  }
  // A full disk shows now, where the file system can reserve space.
  file.check(size == 0 || fallocate(file.descriptor_, 0, 0, static_cast<off_t>(size)) == 0 ||
             errno == EOPNOTSUPP);
  return file;
}

void NewFolder::publish() {
  for (const File& file : files_) file.check(fdatasync(file.descriptor_) == 0);
  for (const File& file : files_) {
    if (file.is_named_) continue;
    file.check(linkat(AT_FDCWD, fmt::format("{}/{}", descriptors, file.descriptor_).c_str(),
                      AT_FDCWD, hidden_path(file.name_).c_str(), AT_SYMLINK_FOLLOW) == 0);
  }
  sync_folder(hidden_);
  if (fs::is_directory(path_)) fs::permissions(hidden_, fs::status(path_).permissions());
  fs::create_directories(path_.parent_path());
  // This replaces an empty folder and nothing else, even if something has appeared meanwhile.
  if (rename(hidden_.c_str(), path_.c_str()) != 0)
    fail("cannot create {}: {}; nothing was written", path_.string(), std::strerror(errno));
  hidden_.clear();
  sync_folder(path_.parent_path());
}

fs::path NewFolder::hidden_path(const std::string& name) {
  if (hidden_.empty()) {
    const fs::path hidden = nearest_existing(path_.parent_path()) /
                            fmt::format(".troupe-partial-{:08x}", std::random_device()());
    if (mkdir(hidden.c_str(), 0777) != 0)
      fail("cannot create {}: {}", path_.string(), std::strerror(errno));
    hidden_ = hidden;
  }
  fs::create_directories((hidden_ / name).parent_path());
  return hidden_ / name;
}

}  // namespace troupe
