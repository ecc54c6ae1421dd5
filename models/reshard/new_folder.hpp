#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>

namespace troupe {

/// A folder that appears whole or not at all. Its files have no name until then, so that even a
/// kill leaves nothing; where the file system cannot do that, they are in a hidden folder.
class NewFolder {
 public:
  class File {
   public:
    File(std::string name, std::filesystem::path shown)
        : name_(std::move(name)), shown_(std::move(shown)) {}
    File(const File&) = delete;
    ~File();

    /// Threads may write different parts at once.
    void write(std::uint64_t offset, std::string_view bytes) const;
    /// Sends a finished part on its way to the disk, so that publishing has little to wait for.
    void start_flush(std::uint64_t offset, std::uint64_t size) const;

   private:
    friend NewFolder;
    void check(bool succeeded) const;

    std::string name_;
    std::filesystem::path shown_;
    int descriptor_ = -1;
    bool is_named_ = false;
  };

  /// Refuses a path that is anything but absent or an empty folder.
  explicit NewFolder(const std::filesystem::path& path);
  NewFolder(const NewFolder&) = delete;
  ~NewFolder();

  /// Refuses a disk that has less free.
  void require_space(std::uint64_t bytes) const;

  /// A file of zeros, to be filled.
  const File& add(const std::string& name, std::uint64_t size);

  /// Waits until all is on the disk, and then gives the folder its name.
  void publish();

 private:
  /// Where a file is until then. It makes the folders on the way.
  std::filesystem::path hidden_path(const std::string& name);

  std::filesystem::path path_;
  std::filesystem::path hidden_;
  std::deque<File> files_;
};

}  // namespace troupe
