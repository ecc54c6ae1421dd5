#include "models/files/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "kernels/error.hpp"

namespace troupe {
namespace {

void advise(std::string_view mapped, int advice) {
  static const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(mapped.data()) % page_bytes;
  madvise(const_cast<char*>(mapped.data()) - lead, mapped.size() + lead, advice);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code problem;
  const std::size_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("cannot read {}: {}", path.string(), problem.message());
  if (size == 0) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  close(file);
  if (address == MAP_FAILED) fail("cannot map {}: {}", path.string(), std::strerror(cause));
  mapping_ = {static_cast<char*>(address), Unmap{size}};
}

std::string_view MappedFile::text() const {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return bytes().substr(bytes().starts_with(mark) ? mark.size() : 0);
}

void MappedFile::Unmap::operator()(char* address) const {
  munmap(address, size);
}

void read_ahead(std::string_view mapped) {
  advise(mapped, MADV_WILLNEED);
}

void release_pages(std::string_view mapped) {
  advise(mapped, MADV_DONTNEED);
}

}  // namespace troupe
