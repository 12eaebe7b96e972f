set(includes "$<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>")
nearfield_sycl_objects(objects executor_test.cpp main.cpp queue_test.cpp
                       OPTIONS "$<$<BOOL:${includes}>:-idirafter$<JOIN:${includes},$<SEMICOLON>-idirafter>>")

# The plugin exports nothing of its executor, so that is linked in again.
get_directory_property(executor DIRECTORY ../../../src/backends/sycl DEFINITION executor_objects)
set(program "${CMAKE_CURRENT_BINARY_DIR}/sycl_tests")
nearfield_sycl_link(
  nearfield_sycl_tests "${program}" ${objects} ${executor}
  OPTIONS $<TARGET_LINKER_FILE:GTest::gtest> -Wl,-rpath,$<TARGET_FILE_DIR:nearfield>
          -Wl,-rpath,$<TARGET_FILE_DIR:GTest::gtest>)
add_dependencies(nearfield_sycl_tests nearfield_sycl)
add_test(NAME sycl_tests COMMAND "${program}")
set_tests_properties(sycl_tests PROPERTIES SKIP_RETURN_CODE 77)
