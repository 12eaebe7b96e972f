# JAX loads this library by itself. It takes one C header from the jaxlib wheel, and links nothing
# of it.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(*u.find_spec('jaxlib').submodule_search_locations)"
  OUTPUT_VARIABLE wheel_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(xla_folder xla/ffi/api/c_api.h HINTS "${wheel_folder}/include" NO_CACHE)
if(NOT xla_folder)
  message(WARNING "jaxlib is missing, so JAX will not be able to trace nearfield's ops")
  return()
endif()

add_library(nearfield_xla MODULE call.cpp context.cpp handler.cpp results.cpp)
nearfield_set_up(nearfield_xla)
target_include_directories(nearfield_xla SYSTEM PRIVATE "${xla_folder}")
target_link_libraries(nearfield_xla PRIVATE nearfield nearfield_slots)
install(TARGETS nearfield_xla DESTINATION ${CMAKE_INSTALL_LIBDIR})
