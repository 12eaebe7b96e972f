# The kernels that both nvcc and DPC++ compile.
set(shared_gpu_sources
    portable.cpp
    segments.cpp
    search/kd_blocks.cpp
    search/pairs_within.cpp
    search/periodic_search.cpp
    search/periodic_select.cpp
    search/portable_search.cpp
    search/radius_search.cpp
    search/select.cpp
    search/wide_search.cpp
    conv/portable_passes.cpp
    curves.cpp
    indexing/nonzero.cpp
    indexing/rows.cpp
    sampling/farthest.cpp
    voxel_conv/kernel_map.cpp
    voxel_conv/new_sites.cpp
    voxel_conv/pair_lists.cpp
    voxel_conv/parts.cpp
    voxel_conv/portable_table.cpp
    voxel_conv/problems.cpp)
list(TRANSFORM shared_gpu_sources PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
