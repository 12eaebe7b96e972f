nearfield_sycl_objects(executor_objects devices.cpp executor.cpp stream.cpp)
nearfield_sycl_objects(objects backend.cpp indexing/nonzero.cpp indexing/rows.cpp memory.cpp
                       portable.cpp search/ball_query.cpp conv/continuous_conv.cpp
                       conv/filter_gradient.cpp conv/portable_passes.cpp segments.cpp
                       voxel_conv.cpp)
set(plugin "${PROJECT_BINARY_DIR}/lib/libnearfield_sycl.so")
nearfield_sycl_link(nearfield_sycl "${plugin}" ${executor_objects} ${objects}
                    OPTIONS -shared -Wl,-rpath,$ORIGIN)
install(PROGRAMS "${plugin}" DESTINATION ${CMAKE_INSTALL_LIBDIR})
