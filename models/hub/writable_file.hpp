#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace troupe {

/// A file opened for writing with its contents kept, and made with its folders if it is missing.
/// Failures are std::filesystem::filesystem_error.
class WritableFile {
 public:
  explicit WritableFile(std::filesystem::path path);
  WritableFile(const WritableFile&) = delete;
  ~WritableFile();

  std::uint64_t size() const;
  void write(std::uint64_t offset, std::string_view bytes);
  void clear();

  /// Takes the file's flock unless another process has it. Closing the file or dying frees it.
  bool try_lock();

  /// Moves the file to `target` once its bytes are on disk, so that no crash leaves it half there.
  void publish(const std::filesystem::path& target);

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace troupe
