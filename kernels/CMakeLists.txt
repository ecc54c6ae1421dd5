find_package(fmt REQUIRED)
find_package(hwy REQUIRED)

troupe_folder(kernels PUBLIC fmt::fmt Threads::Threads PRIVATE hwy::hwy EXCEPT cuda)
add_subdirectory(cuda)
