include(../gpu/sources.cmake)
set_source_files_properties(${shared_gpu_sources} PROPERTIES LANGUAGE CUDA)
add_library(
  nearfield_cuda MODULE
  ${shared_gpu_sources}
  backend.cpp
  conv/narrow_conv.cu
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
# The static runtime lets the plugin load beside any framework's own. It is nvcc's, where
# FindCUDAToolkit might find that of another toolkit.
set_target_properties(nearfield_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_include_directories(nearfield_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(nearfield_cuda PRIVATE nearfield)
target_link_options(nearfield_cuda PRIVATE LINKER:--exclude-libs,ALL)
set(language_flags --fmad=false --extended-lambda --expt-relaxed-constexpr
                   -Werror=cross-execution-space-call)
target_compile_options(nearfield_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${language_flags}>")
set_target_properties(nearfield_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)

# The kernels differ only between sm_75 and sm_80. So the architectures from sm_80 on share the PTX
# of the oldest among them, which nvcc takes longest to make.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures MATCHES "^(native|all|all-major)$")
  string(TOUPPER ${architectures} group)
  string(REPLACE "-" "_" group ${group})
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_${group}})
endif()
list(SORT architectures COMPARE NATURAL)
set(source 0)
set(machine_code "")
set(ptx "")
set(flags "")
foreach(architecture IN LISTS architectures)
  string(REGEX MATCH "[0-9]+" number ${architecture})
  if(source LESS 80)
    set(source ${number})
  endif()
  if(NOT architecture MATCHES "-virtual$")
    list(APPEND machine_code ${number})
    list(APPEND flags -gencode=arch=compute_${source},code=sm_${number})
  endif()
  if(NOT architecture MATCHES "-real$")
    list(APPEND ptx ${source})
    list(APPEND flags -gencode=arch=compute_${source},code=compute_${source})
  endif()
endforeach()
target_compile_options(nearfield_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
set_target_properties(nearfield_cuda PROPERTIES CUDA_ARCHITECTURES OFF)
# The plugin tells from these which GPUs it can run on.
list(JOIN machine_code "," machine_code)
list(JOIN ptx "," ptx)
set_property(SOURCE backend.cpp APPEND PROPERTY COMPILE_DEFINITIONS
             NEARFIELD_MACHINE_CODE=${machine_code} NEARFIELD_PTX=${ptx})

add_subdirectory(voxel_conv)
install(TARGETS nearfield_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
