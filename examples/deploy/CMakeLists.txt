cmake_minimum_required(VERSION 3.18)
project(deploy LANGUAGES CXX)

set(LIBTORCH "" CACHE PATH "LibTorch, or the folder of the Python package torch")
set(ONNXRUNTIME "" CACHE PATH "The folder with ONNX Runtime's include and lib")
set(CMAKE_CXX_STANDARD 20)
find_package(nearfield 0.1 REQUIRED)

# find_package(Torch) works too, but with a CUDA build it asks for a toolkit that nothing here needs.
if(LIBTORCH)
  add_executable(run_package run_package.cpp)
  target_include_directories(run_package SYSTEM PRIVATE "${LIBTORCH}/include")
  target_link_directories(run_package PRIVATE "${LIBTORCH}/lib")
  target_link_libraries(run_package PRIVATE nearfield::torch torch torch_cpu c10)
endif()

if(ONNXRUNTIME)
  add_executable(run_onnx run_onnx.cpp)
  find_path(onnx_headers onnxruntime_cxx_api.h HINTS "${ONNXRUNTIME}/include"
            PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
  target_include_directories(run_onnx SYSTEM PRIVATE "${onnx_headers}")
  target_link_directories(run_onnx PRIVATE "${ONNXRUNTIME}/lib")
  target_link_libraries(run_onnx PRIVATE onnxruntime)
  target_compile_definitions(run_onnx PRIVATE NEARFIELD_ONNX_LIBRARY="$<TARGET_FILE:nearfield::onnx>")
endif()
