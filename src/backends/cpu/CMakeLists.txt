# The tuned kernels are compiled once for each of these instruction sets.
set(instruction_sets baseline avx2 avx512)
if(NEARFIELD_CPU STREQUAL "PRESENT")
  include(CheckCXXSourceRuns)
  set(CMAKE_REQUIRED_INCLUDES "${CMAKE_CURRENT_SOURCE_DIR}")
  set(instruction_sets baseline)
  foreach(name avx2 avx512)
    check_cxx_source_runs(
      "#include <processor.h>\nint main() { return !nearfield::cpu::has_${name}(); }" RUNS_${name})
    if(RUNS_${name})
      set(instruction_sets ${name})
    endif()
  endforeach()
elseif(NOT NEARFIELD_CPU STREQUAL "ALL")
  message(FATAL_ERROR "NEARFIELD_CPU must be ALL or PRESENT, got ${NEARFIELD_CPU}")
endif()

set(kernels conv/portable_passes.cpp conv/transpose_list.cpp indexing/rows.cpp kernel_sets.cpp
            search/basic.cpp search/portable.cpp segments/portable.cpp
            voxel_conv/kernel_map.cpp voxel_conv/new_sites.cpp voxel_conv/portable.cpp)
if(NOT instruction_sets STREQUAL "baseline")
  list(APPEND kernels segments/avx2.cpp)
endif()
foreach(name IN LISTS instruction_sets)
  list(APPEND kernels ${name}.cpp features/${name}.cpp search/${name}.cpp voxel_conv/${name}.cpp)
  string(TOUPPER "NF_WITH_${name}" definition)
  set_property(SOURCE kernel_sets.cpp TARGET_DIRECTORY nearfield
               APPEND PROPERTY COMPILE_DEFINITIONS ${definition})
endforeach()
target_sources(nearfield PRIVATE ${kernels} backend.cpp executor.cpp sort.cpp thread_pool.cpp)

if(NEARFIELD_CPU STREQUAL "PRESENT")
  # Nothing calls these then, unless a test asks for the portable kernels.
  set(unused search/portable.cpp)
  if(RUNS_avx2)
    list(APPEND unused segments/portable.cpp)
  endif()
  set_source_files_properties(${unused} TARGET_DIRECTORY nearfield
                              PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endif()
