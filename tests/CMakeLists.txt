if(TROUPE_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

# One CTest entry for a folder of pytest tests.
function(troupe_python_suite folder)
  add_test(NAME ${folder} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python -m pytest ${folder}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT TROUPE_BINARY=${PROJECT_BINARY_DIR}/troupe)
endfunction()

troupe_python_suite(e2e)
troupe_python_suite(tools)

find_package(Boost 1.74 REQUIRED COMPONENTS unit_test_framework)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support_sources})
target_link_libraries(test_support PUBLIC troupe_engine Boost::unit_test_framework)

# One Boost.Test program and one CTest entry for a folder.
function(troupe_suite folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  # Optimising Boost.Test's macros takes far longer than it saves.
  target_compile_options(${folder}_tests PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_tests --report_level=short)
endfunction()

troupe_suite(unit troupe_apps)
target_compile_definitions(unit_tests PRIVATE TROUPE_CONFIG_FOLDER="${PROJECT_SOURCE_DIR}/config")
troupe_suite(conformance)
troupe_suite(simulation troupe_actors)

add_subdirectory(cuda_shim)
troupe_suite(cuda_kernels cuda_shim)
