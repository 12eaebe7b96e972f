find_package(CUDAToolkit REQUIRED)

include(../gpu/sources.cmake)
set_source_files_properties(${shared_gpu_sources} PROPERTIES LANGUAGE CUDA)
add_library(
  nearfield_cuda MODULE
  ${shared_gpu_sources}
  backend.cpp
  conv/brain_conv.cu
  conv/continuous_conv.cu
  conv/gradients.cu
  conv/kept_cells.cu
  executor.cu
  kernel_sets.cu
  sample_in_teams.cu
  sample_in_waves.cu
  short_sort.cu
  small_grid.cu
  sort_pieces.cu
  upload.cu)
nearfield_set_up(nearfield_cuda)
# The static runtime lets the plugin load beside any framework's own.
target_link_libraries(nearfield_cuda PRIVATE nearfield CUDA::cudart_static)
target_link_options(nearfield_cuda PRIVATE LINKER:--exclude-libs,ALL)
target_compile_options(
  nearfield_cuda
  PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--extended-lambda;--expt-relaxed-constexpr>"
          "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=cross-execution-space-call>")
set_target_properties(nearfield_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)

# The plugin tells from these which GPUs it can run on.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures MATCHES "^(native|all|all-major)$")
  string(TOUPPER ${architectures} group)
  string(REPLACE "-" "_" group ${group})
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_${group}})
endif()
foreach(kind_and_other "MACHINE_CODE;virtual" "PTX;real")
  list(GET kind_and_other 0 kind)
  list(GET kind_and_other 1 other)
  set(built ${architectures})
  list(FILTER built EXCLUDE REGEX "-${other}$")
  list(TRANSFORM built REPLACE "[^0-9]" "")
  list(JOIN built "," built)
  set_property(SOURCE backend.cpp APPEND PROPERTY COMPILE_DEFINITIONS NEARFIELD_${kind}=${built})
endforeach()

add_subdirectory(voxel_conv)
install(TARGETS nearfield_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
