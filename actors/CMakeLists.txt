find_package(OpenSSL 3 REQUIRED)
find_package(spdlog REQUIRED)
# CAF 0.17 ships no CMake or pkg-config file.
find_library(CAF_CORE caf_core REQUIRED)
find_library(CAF_IO caf_io REQUIRED)

troupe_folder(actors PUBLIC troupe_messages spdlog::spdlog OpenSSL::SSL ${CAF_IO} ${CAF_CORE})
