#pragma once

// The products that the kernels ask of `joint_matrix`. Intel's GPUs from Data Center Max and Arc B
// on have them. Arc A multiplies only 8 columns, in sub-groups of 8.

#include <sycl/sycl.hpp>

#include <algorithm>

namespace nearfield::gpu {

namespace matrix = sycl::ext::oneapi::experimental::matrix;

struct MatrixShape {
  static constexpr int kIntelRows = 8;
  static constexpr int kNvidiaRows = 16;
  static constexpr int kColumns = 16;
  static constexpr int kDepthBytes = 32;

#ifdef __NVPTX__
  static constexpr int kRows = kNvidiaRows;
  static constexpr bool kTransposes = true;
#else
  static constexpr int kRows = kIntelRows;
  /// Intel's compiler cannot load every left factor by columns.
  static constexpr bool kTransposes = false;
#endif
};

/// Whether it has the shape for float16, bfloat16 and TF32, with sums in float32.
inline bool has_matrix_shapes(const sycl::device& device) {
  using Combinations = sycl::ext::oneapi::experimental::info::device::matrix_combinations;
  using enum matrix::matrix_type;
  const bool is_nvidia = device.get_backend() == sycl::backend::ext_oneapi_cuda;
  if (!is_nvidia && !device.has(sycl::aspect::ext_intel_matrix)) return false;
  const size_t rows = is_nvidia ? MatrixShape::kNvidiaRows : MatrixShape::kIntelRows;
  const std::vector<matrix::combination> all = device.get_info<Combinations>();
  const auto has = [&](matrix::matrix_type type, size_t bytes) {
    return std::ranges::any_of(all, [&](const matrix::combination& one) {
      return one.atype == type && one.btype == type && one.ctype == fp32 && one.dtype == fp32 &&
             (one.msize == rows || one.max_msize >= rows) && one.nsize == MatrixShape::kColumns &&
             one.ksize == MatrixShape::kDepthBytes / bytes;
    });
  };
  return has(fp16, 2) && has(bf16, 2) && has(tf32, 4);
}

}  // namespace nearfield::gpu
