find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(text REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)

troupe_folder(models
  PUBLIC troupe_kernels nlohmann_json::nlohmann_json
  PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::deflate PkgConfig::text)
