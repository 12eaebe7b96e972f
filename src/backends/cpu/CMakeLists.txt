target_sources(nearfield PRIVATE avx2.cpp avx512.cpp backend.cpp baseline.cpp executor.cpp
                                 indexing/rows.cpp kernel_sets.cpp sort.cpp thread_pool.cpp)
target_sources(nearfield PRIVATE conv/portable_passes.cpp voxel_conv.cpp)
target_sources(nearfield PRIVATE features/avx2.cpp features/avx512.cpp features/baseline.cpp)
