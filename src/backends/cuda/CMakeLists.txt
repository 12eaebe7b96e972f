find_package(CUDAToolkit 12.0 REQUIRED)

add_library(
  nearfield_cuda MODULE
  backend.cpp
  conv/continuous_conv.cu
  conv/filter_gradient.cu
  conv/kept_cells.cu
  conv/pair_responses.cu
  conv/portable_passes.cu
  curves.cu
  executor.cu
  indexing/nonzero.cu
  indexing/rows.cu
  kernel_sets.cu
  portable.cu
  sampling/farthest.cu
  search/radius_search.cu
  search/select.cu
  segments.cu
  short_sort.cu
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
add_subdirectory(voxel_conv)
install(TARGETS nearfield_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
