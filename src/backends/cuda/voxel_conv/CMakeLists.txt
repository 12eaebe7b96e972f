target_sources(nearfield_cuda PRIVATE portable.cu)
