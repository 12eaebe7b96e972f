find_package(GTest REQUIRED)

add_executable(
  nearfield_tests conv_test.cpp features_test.cpp indexing_test.cpp into_test.cpp scratch_test.cpp
                  search_test.cpp select_test.cpp tensor_test.cpp threads_test.cpp)
target_sources(nearfield_tests PRIVATE architectures_test.cpp m3c2_test.cpp)
target_sources(nearfield_tests PRIVATE kernel_map_test.cpp segments_test.cpp voxel_conv_test.cpp)
nearfield_set_up(nearfield_tests)
# GCC 12 sees an overlap that is not there, in a header of GoogleTest 1.14. Clang and clang-tidy
# do not know that warning.
target_compile_options(nearfield_tests PRIVATE -Wno-unknown-warning-option -Wno-restrict)
target_link_libraries(nearfield_tests PRIVATE nearfield dlpack::dlpack GTest::gtest_main)
add_test(NAME nearfield_tests COMMAND nearfield_tests)

if(TARGET nearfield_sycl)
  add_subdirectory(sycl)
endif()
