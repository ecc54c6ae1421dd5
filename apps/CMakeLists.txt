find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

troupe_folder(apps PUBLIC troupe_actors PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS TROUPE_VERSION="${PROJECT_VERSION}")

add_executable(troupe main.cpp)
target_link_libraries(troupe PRIVATE troupe_apps)
