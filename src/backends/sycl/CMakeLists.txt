nearfield_sycl_objects(objects backend.cpp devices.cpp executor.cpp memory.cpp portable.cpp
                       stream.cpp)
set(plugin "${PROJECT_BINARY_DIR}/lib/libnearfield_sycl.so")
nearfield_sycl_link(nearfield_sycl "${plugin}" ${objects} OPTIONS -shared -Wl,-rpath,$ORIGIN)
install(PROGRAMS "${plugin}" DESTINATION ${CMAKE_INSTALL_LIBDIR})
