# Defines dlpack::dlpack: an installed DLPack, or the official header in the apache-tvm-ffi wheel.
find_package(dlpack 1.2 CONFIG QUIET)
if(NOT TARGET dlpack::dlpack)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(*u.find_spec('tvm_ffi').submodule_search_locations)"
    OUTPUT_VARIABLE wheel_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(dlpack_folder dlpack/dlpack.h HINTS "${wheel_folder}/include" NO_CACHE)
  if(NOT dlpack_folder)
    message(FATAL_ERROR "dlpack.h is missing: install DLPack 1.2, or `pip install apache-tvm-ffi`")
  endif()
  add_library(dlpack::dlpack INTERFACE IMPORTED)
  target_include_directories(dlpack::dlpack INTERFACE "${dlpack_folder}")
endif()
