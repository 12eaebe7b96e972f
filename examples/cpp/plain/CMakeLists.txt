cmake_minimum_required(VERSION 3.18)
project(plain LANGUAGES CXX)

find_package(nearfield 0.1 REQUIRED)

add_executable(plain main.cpp)
target_link_libraries(plain PRIVATE nearfield::nearfield)
