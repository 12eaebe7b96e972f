#pragma once

#include <cuda_pipeline_primitives.h>

#include <cstdint>

namespace nearfield::gpu {

__device__ inline uint32_t shared_address(const void* place) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(place));
}

/// Starts to copy 16 bytes to shared memory, or to write zeros there.
__device__ inline void copy_or_zero(void* to, const void* from, bool copies) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(copies ? 16 : 0)
               : "memory");
#endif
}

}  // namespace nearfield::gpu
