#include "apps/key_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "actors/transport/descriptor.hpp"
#include "kernels/error.hpp"

namespace troupe {

ClusterKey read_key_file(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) {
    fail(
        "there is no cluster key at {}; copy the cluster's key there or name it with --key. "
        "`troupe init --dir {}` makes a key for a cluster that has none",
        path.string(), path.has_parent_path() ? path.parent_path().string() : ".");
  }
  struct stat status {};
  if (!file || fstat(file.number(), &status) != 0) {
    fail("cannot read the cluster key {}: {}; it must belong to the user who runs Troupe",
         path.string(), std::strerror(errno));
  }
  // A group may read it, which is how service managers and containers hand out secrets.
  if (S_ISREG(status.st_mode) && (status.st_mode & (S_IROTH | S_IWOTH | S_IWGRP)) != 0) {
    fail("the cluster key {0} is open to other users (mode {1:04o}); run `chmod 600 {0}`",
         path.string(), status.st_mode & ALLPERMS);
  }
  try {
    return read_key(file.number());
  } catch (const Error& error) {
    fail("cannot use {} as the cluster key: {}; copy the file that `troupe init` wrote again",
         path.string(), error.what());
  }
}

ClusterKey read_key(int descriptor) {
  std::array<char, 4096> text{};
  std::size_t size = 0;
  while (const ssize_t count = read(descriptor, text.data() + size, text.size() - size)) {
    if (count < 0) fail("it cannot be read ({})", std::strerror(errno));
    size += count;
    if (size == text.size()) fail("it is far too long");
  }
  return parse_key({text.data(), size});
}

}  // namespace troupe
