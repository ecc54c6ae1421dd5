find_path(NCCL_HEADER_FOLDER nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT TARGET troupe_cuda_host OR NOT NCCL_HEADER_FOLDER)
  message(STATUS "Leaving out the tests on a fake GPU, which need the headers of CUDA and NCCL")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fake_cuda OBJECT ${sources})
target_link_libraries(fake_cuda PUBLIC troupe_cuda_host cuda_shim)

# Objects win over the members of libraries, so these take the place of the real runtime and
# kernels. cuBLASLt and NCCL are looked up in the program itself first.
function(troupe_link_fake_cuda program)
  target_link_libraries(${program} PRIVATE troupe_cuda_host fake_cuda ${ARGN})
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

add_executable(troupe_on_fake_gpu ${PROJECT_SOURCE_DIR}/apps/main.cpp)
troupe_link_fake_cuda(troupe_on_fake_gpu troupe_apps)
