include(../gpu/sources.cmake)
nearfield_sycl_objects(executor_objects devices.cpp executor.cpp sort.cpp stream.cpp)
nearfield_sycl_objects(objects ${shared_gpu_sources} backend.cpp continuous_conv.cpp
                       conv_gradients.cpp kernel_sets.cpp memory.cpp sparse_conv.cpp)
set(plugin "${PROJECT_BINARY_DIR}/lib/libnearfield_sycl.so")
nearfield_sycl_link(nearfield_sycl "${plugin}" ${executor_objects} ${objects}
                    OPTIONS -shared -Wl,-rpath,$ORIGIN)
install(PROGRAMS "${plugin}" DESTINATION ${CMAKE_INSTALL_LIBDIR})
