cmake_minimum_required(VERSION 3.26)
project(nearfield VERSION 0.1.0 LANGUAGES CXX)

set(NEARFIELD_CUDA AUTO CACHE STRING "Build the CUDA plugin: AUTO, ON or OFF")
set(NEARFIELD_SYCL AUTO CACHE STRING "Build the SYCL plugin: AUTO, ON or OFF")
option(NEARFIELD_PYTHON "Build the Python module" OFF)
option(NEARFIELD_TESTS "Build the C++ tests" OFF)
option(NEARFIELD_WERROR "Treat warnings as errors" OFF)
set(NEARFIELD_SANITIZE "" CACHE STRING "For -fsanitize on host code: address,undefined or thread")
option(NEARFIELD_SYCL_SANITIZE "Check SYCL kernels for bad addresses" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
include(GNUInstallDirs)
include(cmake/dlpack.cmake)
include(cmake/targets.cmake)
find_package(Threads REQUIRED)

add_library(
  nearfield SHARED
  src/core/checker.cpp
  src/core/context.cpp
  src/core/device.cpp
  src/core/dlpack.cpp
  src/core/dtype.cpp
  src/core/interruption.cpp
  src/core/plugin.cpp
  src/core/tensor.cpp
  src/ops/boxes.cpp
  src/ops/clouds.cpp
  src/ops/conv/backward.cpp
  src/ops/conv/call.cpp
  src/ops/conv/forward.cpp
  src/ops/conv/packed.cpp
  src/ops/conv/transpose.cpp
  src/ops/copy.cpp
  src/ops/grouping.cpp
  src/ops/indexing/index_get.cpp
  src/ops/indexing/index_set.cpp
  src/ops/indexing/nonzero.cpp
  src/ops/indexing/operands.cpp
  src/ops/indexing/selection.cpp
  src/ops/neighbors.cpp
  src/ops/outputs.cpp
  src/ops/pair_vectors.cpp
  src/ops/ragged.cpp
  src/ops/sampling.cpp
  src/ops/search/ball_query.cpp
  src/ops/search/features.cpp
  src/ops/search/knn.cpp
  src/ops/search/radius_search.cpp
  src/ops/search/request.cpp
  src/ops/search/spatial_index.cpp
  src/ops/trilinear.cpp
  src/ops/value_checks.cpp
  src/ops/voxel_conv/convolve.cpp
  src/ops/voxel_conv/kernel_map.cpp
  src/ops/voxel_conv/make_map.cpp
  src/ops/voxels.cpp)
add_library(nearfield::nearfield ALIAS nearfield)
nearfield_set_up(nearfield)
target_compile_features(nearfield PUBLIC cxx_std_20)
target_include_directories(nearfield PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(nearfield PUBLIC ${CMAKE_DL_LIBS} PRIVATE dlpack::dlpack Threads::Threads)
add_subdirectory(src/backends/cpu)
include(cmake/package.cmake)

if(NEARFIELD_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(NEARFIELD_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(NEARFIELD_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  add_subdirectory(src/backends/cuda)
endif()

if(NEARFIELD_SYCL)
  find_program(NEARFIELD_SYCL_COMPILER icpx DOC "Intel's DPC++ compiler")
  if(NEARFIELD_SYCL_COMPILER)
    include(cmake/sycl.cmake)
    add_subdirectory(src/backends/sycl)
  elseif(NOT NEARFIELD_SYCL STREQUAL "AUTO")
    message(FATAL_ERROR "icpx is missing: run `make sycl`, or set NEARFIELD_SYCL_COMPILER")
  endif()
endif()

if(NEARFIELD_PYTHON)
  add_subdirectory(src/python)
  add_subdirectory(src/xla)
endif()
if(NEARFIELD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
