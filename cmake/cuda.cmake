option(TROUPE_CUDA "Compute on NVIDIA GPUs, if the CUDA toolkit is found" ON)
# Code for sm_80 also runs on sm_86 and sm_89. Later cards compile sm_90's PTX.
set(TROUPE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile kernels for")

# Graphs can hold dependent launches from 12.3 on. Tests need the headers even with TROUPE_CUDA off.
find_package(CUDAToolkit 12.3 QUIET)

if(TROUPE_CUDA AND CUDAToolkit_FOUND)
  message(STATUS "Building with CUDA ${CUDAToolkit_VERSION}")
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  set(CMAKE_CUDA_ARCHITECTURES ${TROUPE_CUDA_ARCHITECTURES})
  # The static runtime looks for the driver only when it is first called.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # CMake learnt this in 3.25.2, just after Debian's version.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
else()
  message(STATUS "Building without CUDA")
  set(TROUPE_CUDA OFF)
endif()
