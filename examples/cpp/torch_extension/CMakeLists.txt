cmake_minimum_required(VERSION 3.18)
project(torch_extension LANGUAGES CXX)

find_package(nearfield 0.1 REQUIRED)

# find_package(Torch) works too, but with a CUDA wheel it asks for a toolkit that nothing here needs.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
  OUTPUT_VARIABLE torch_folder OUTPUT_STRIP_TRAILING_WHITESPACE)

add_library(torch_extension MODULE extension.cpp)
target_include_directories(torch_extension SYSTEM PRIVATE "${torch_folder}/include")
target_link_directories(torch_extension PRIVATE "${torch_folder}/lib")
target_link_libraries(torch_extension PRIVATE nearfield::nearfield c10 torch_cpu)
