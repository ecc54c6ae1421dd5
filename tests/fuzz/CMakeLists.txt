# Each NAME_fuzz.cpp is one libFuzzer program and one CTest entry. Its seed inputs, if any, are the
# files in corpus/NAME/, and its dictionary is NAME.dict.

# No parser runs a kernel, and kernels are slow to compile.
get_target_property(kernel_sources troupe_kernels SOURCES)
list(FILTER kernel_sources EXCLUDE REGEX "/kernels/(cpu|cuda)/")
set_target_properties(troupe_kernels PROPERTIES SOURCES "${kernel_sources}")

function(troupe_fuzzer source)
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${target})

  # Only the folders that it includes are built.
  set(include_line "^#include \"(kernels|models|engine|messages|actors|apps)/.*")
  file(STRINGS ${source} includes REGEX ${include_line})
  list(TRANSFORM includes REPLACE ${include_line} "troupe_\\1")
  target_link_libraries(${target} PRIVATE ${includes})

  string(REGEX REPLACE "_fuzz$" "" name ${target})
  set(options -seed=1 -runs=100000 -max_total_time=15 -timeout=30 -verbosity=0)
  file(GLOB seeds CONFIGURE_DEPENDS corpus/${name}/*)
  if(seeds)
    # Given a folder, libFuzzer would write its finds into it.
    list(JOIN seeds "," seeds)
    list(APPEND options -seed_inputs=${seeds})
  endif()
  file(GLOB dictionary CONFIGURE_DEPENDS ${name}.dict)
  if(dictionary)
    list(APPEND options -dict=${dictionary})
  endif()
  add_test(NAME ${target} COMMAND ${target} ${options})
endfunction()

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source ${sources})
  troupe_fuzzer(${source})
endforeach()
target_sources(schema_fuzz PRIVATE ../support/walks.cpp ../support/tokenizers.cpp
               ../support/temp_folder.cpp)
