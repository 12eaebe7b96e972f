target_sources(nearfield_cuda PRIVATE tuned.cu)

# `wgmma` exists in sm_90a alone, so its kernels are built for that whatever the others are for.
add_library(nearfield_cuda_sm_90a OBJECT group_convolve.cu group_filter_gradient.cu)
nearfield_set_up(nearfield_cuda_sm_90a)
target_link_libraries(nearfield_cuda_sm_90a PRIVATE nearfield)
target_compile_options(nearfield_cuda_sm_90a PRIVATE -gencode=arch=compute_90a,code=sm_90a
                       ${language_flags})
set_target_properties(
  nearfield_cuda_sm_90a PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 20
                                   CUDA_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_link_libraries(nearfield_cuda PRIVATE nearfield_cuda_sm_90a)
