# CMake allows one C++ compiler per project, so DPC++ is driven by custom commands. Unlike a
# sub-project, they share the main build's job limit and rebuild only what changed.

set(NEARFIELD_SYCL_FLAGS "" CACHE STRING "More flags for icpx, such as -fsycl-targets=...")
separate_arguments(extra_flags UNIX_COMMAND "${NEARFIELD_SYCL_FLAGS}")
if(NEARFIELD_SYCL_SANITIZE)
  list(APPEND extra_flags -Xarch_device -fsanitize=address -DNEARFIELD_SYCL_SANITIZE)
endif()

# The plugin has to use the C++ library of the host compiler, not the newer one beside icpx.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-libgcc-file-name
                OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -dumpmachine
                OUTPUT_VARIABLE triple OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET libgcc PARENT_PATH gcc_folder)
file(REAL_PATH "${NEARFIELD_SYCL_COMPILER}" icpx)
cmake_path(SET NEARFIELD_SYCL_RUNTIME NORMALIZE "${icpx}/../../lib")

set(NEARFIELD_SYCL_COMMAND
    "${NEARFIELD_SYCL_COMPILER}" -fsycl -O2 "--gcc-install-dir=${gcc_folder}" --sysroot=/
    --target=${triple}
    # The same bits as on other devices: by default icpx reassociates, and GPUs approximate.
    -fp-model=precise -ffp-contract=off -foffload-fp32-prec-sqrt -foffload-fp32-prec-div
    -Wno-overriding-option
    # A device without float64 refuses a whole module in which one kernel uses it.
    -fsycl-device-code-split=per_kernel
    # Kernels index into their arguments, which they would first copy if those came in pieces.
    -fno-sycl-decompose-functor
    ${extra_flags})

# Sets `result` to why the compiler cannot build the plugin, or to nothing. Older versions lack the
# flags for exact division and roots.
function(nearfield_sycl_check result)
  set(${result} "" PARENT_SCOPE)
  execute_process(COMMAND ${NEARFIELD_SYCL_COMMAND} -fsyntax-only -x c++ /dev/null
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    execute_process(COMMAND "${NEARFIELD_SYCL_COMPILER}" --version
                    OUTPUT_VARIABLE version ERROR_QUIET)
    string(REGEX MATCH "^[^\n]+" version "${version} ")
    string(CONCAT fault "${NEARFIELD_SYCL_COMPILER} (${version}) refuses nearfield's flags. "
                  "`make sycl` installs DPC++ 2025.3, which takes them.\n${errors}")
    set(${result} "${fault}" PARENT_SCOPE)
  endif()
endfunction()

# Compiles the sources with DPC++, and sets `result` to the object files.
function(nearfield_sycl_objects result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" OPTIONS)
  set(flags -std=c++20 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -DNDEBUG -Wall -Wextra
            -Wno-pass-failed)
  if(NEARFIELD_WERROR)
    list(APPEND flags -Werror)
  endif()
  set(objects "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(GET source STEM name)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.sycl.o")
    cmake_path(ABSOLUTE_PATH source)
    add_custom_command(
      OUTPUT "${object}"
      COMMAND ${NEARFIELD_SYCL_COMMAND} ${flags} ${arg_OPTIONS} "-I${PROJECT_SOURCE_DIR}/include"
              "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_BINARY_DIR}/generated"
              -MMD -MF "${object}.d" -c "${source}" -o "${object}"
      DEPENDS "${source}"
      DEPFILE "${object}.d"
      COMMENT "Building SYCL object ${name}"
      VERBATIM COMMAND_EXPAND_LISTS)
    list(APPEND objects "${object}")
  endforeach()
  set(${result} "${objects}" PARENT_SCOPE)
endfunction()

# Adds a target that links the object files and the library into `output`.
function(nearfield_sycl_link target output)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" OPTIONS)
  # The device link is slow, and depends on nothing in the library: only order the two.
  add_custom_command(
    OUTPUT "${output}"
    COMMAND ${NEARFIELD_SYCL_COMMAND} ${arg_UNPARSED_ARGUMENTS} $<TARGET_FILE:nearfield>
            ${arg_OPTIONS} "-Wl,-rpath,${NEARFIELD_SYCL_RUNTIME}" -o "${output}"
    DEPENDS ${arg_UNPARSED_ARGUMENTS}
    COMMENT "Linking SYCL binary ${target}"
    VERBATIM COMMAND_EXPAND_LISTS)
  add_custom_target(${target} ALL DEPENDS "${output}")
endfunction()
