target_sources(nearfield PRIVATE avx2.cpp avx512.cpp backend.cpp baseline.cpp executor.cpp
                                 indexing/rows.cpp kernel_sets.cpp sort.cpp thread_pool.cpp)
target_sources(nearfield PRIVATE conv/portable_passes.cpp conv/transpose_list.cpp)
target_sources(nearfield PRIVATE voxel_conv/avx2.cpp voxel_conv/avx512.cpp voxel_conv/baseline.cpp
                                 voxel_conv/kernel_map.cpp voxel_conv/new_sites.cpp
                                 voxel_conv/portable.cpp)
target_sources(nearfield PRIVATE search/avx2.cpp search/avx512.cpp search/baseline.cpp
                                 search/portable.cpp)
target_sources(nearfield PRIVATE features/avx2.cpp features/avx512.cpp features/baseline.cpp)
target_sources(nearfield PRIVATE segments/avx2.cpp segments/portable.cpp)
