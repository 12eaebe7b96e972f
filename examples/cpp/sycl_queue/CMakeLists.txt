# Configure with -DCMAKE_CXX_COMPILER=icpx.
cmake_minimum_required(VERSION 3.20)
project(sycl_queue LANGUAGES CXX)

find_package(nearfield 0.1 REQUIRED)

add_executable(sycl_queue main.cpp)
target_link_libraries(sycl_queue PRIVATE nearfield::nearfield)
target_compile_options(sycl_queue PRIVATE -fsycl)
target_link_options(sycl_queue PRIVATE -fsycl)

# Lets the program find the SYCL runtime without oneAPI's environment script.
cmake_path(SET runtime NORMALIZE "${CMAKE_CXX_COMPILER}/../../lib")
set_target_properties(sycl_queue PROPERTIES BUILD_RPATH "${runtime}")
