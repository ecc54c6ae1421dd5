# Debian keeps this package in a folder with another name.
find_package(msgpack REQUIRED PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/msgpackc-cxx)

troupe_folder(messages PUBLIC troupe_engine PRIVATE msgpackc-cxx)
