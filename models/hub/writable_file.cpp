#include "models/hub/writable_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace troupe {

namespace fs = std::filesystem;

WritableFile::WritableFile(fs::path path) : path_(std::move(path)) {
  fs::create_directories(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);
}

WritableFile::~WritableFile() {
  close(descriptor_);
}

std::uint64_t WritableFile::size() const {
  struct stat status {};
  check(fstat(descriptor_, &status) == 0);
  return status.st_size;
}

void WritableFile::write(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    check(written > 0);
    offset += written;
    bytes.remove_prefix(written);
  }
}

void WritableFile::clear() {
  check(ftruncate(descriptor_, 0) == 0);
}

bool WritableFile::try_lock() {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  check(errno == EWOULDBLOCK);
  return false;
}

void WritableFile::publish(const fs::path& target) {
  check(fdatasync(descriptor_) == 0);
  fs::create_directories(target.parent_path());
  fs::rename(path_, target);
}

void WritableFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::error_code cause(errno, std::generic_category());
  throw fs::filesystem_error("cannot write", path_, cause);
}

}  // namespace troupe
