find_package(OpenSSL REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

troupe_folder(engine PUBLIC troupe_models PRIVATE OpenSSL::Crypto PkgConfig::xxhash)
