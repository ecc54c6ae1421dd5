#include "kernels/cuda/library.hpp"

#include <dlfcn.h>

namespace troupe::cuda {

Library::Library(const std::string& file, const char* symbol) {
  if (dlsym(RTLD_DEFAULT, symbol) != nullptr) handle_ = dlopen(nullptr, RTLD_LAZY);
  // The toolkit's own folder is often missing from the system's search path.
  for (const std::string& path : {file, TROUPE_CUDA_LIBRARY_FOLDER "/" + file}) {
    if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
  if (handle_ == nullptr) problem_ = file + " cannot be loaded; add its folder to LD_LIBRARY_PATH";
}

void* Library::address_of(const char* symbol) {
  if (handle_ == nullptr) return nullptr;
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) problem_ = std::string(symbol) + " is missing; install a newer version";
  return address;
}

}  // namespace troupe::cuda
