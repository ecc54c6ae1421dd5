#include "actors/weights/draft.hpp"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "actors/weights/cache_files.hpp"

namespace troupe {

void Draft::open(const std::filesystem::path& path) {
  if (!Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)))
    fail_to_write();
  path_ = path;
}

/// Nothing is synced. What a power cut damages fails its digest when it is read.
void Draft::append(std::string_view bytes) {
  if (!is_open()) return;
  if (bytes.size() > bytes_ - written_bytes_) return discard();
  if (!file_) {
    file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!file_) fail_to_write();
    digester_ = std::make_unique<Digester>();
  }
  digester_->add(bytes);
  written_bytes_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = write(file_.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) bytes.remove_prefix(count);
  }
  if (written_bytes_ < bytes_) return;
  mark_used(file_.number());
  file_ = Descriptor();
  const auto entry = path_.parent_path() / entry_name(digester_->digest(), bytes_);
  if (std::rename(path_.c_str(), entry.c_str()) != 0) fail_to_write();
  path_.clear();
}

void Draft::discard() {
  if (is_open()) unlink(path_.c_str());
  path_.clear();
  file_ = Descriptor();
}

void Draft::fail_to_write() {
  const int cause = errno;
  discard();
  throw std::system_error(cause, std::generic_category());
}

}  // namespace troupe
