target_sources(nearfield PRIVATE backend.cpp executor.cpp kernel_sets.cpp thread_pool.cpp)
