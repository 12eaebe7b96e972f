#pragma once

// A warp's matrix product with `joint_matrix`.

#include <type_traits>

#include "backends/sycl/matrix_shapes.h"
#include "backends/sycl/products/plain_sums.h"

namespace nearfield::gpu {

using sycl::access::address_space;

/// The same as PlainSums. Float32 factors count as TF32, and with `kRounds` in `add` they are
/// rounded to it first. The left one is in shared memory.
template <class T, int kRows, int kColumns, bool kTransposed = false,
          address_space kRightSpace = address_space::local_space>
class JointSums {
 public:
  NF_DEVICE JointSums() { clear(); }

  NF_DEVICE void clear() {
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i)
      matrix::joint_matrix_fill(own_warp(), sums_[i / kAcross][i % kAcross], 0.0F);
  }

  template <int kDepth, bool kRounds = false>
  NF_DEVICE void add(const T* left, int left_pitch, const T* right, int right_pitch) {
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += kStep) {
      Left lefts[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const int at = kTransposed ? (depth * left_pitch) + (i * Shape::kRows)
                                   : (i * Shape::kRows * left_pitch) + depth;
        load<address_space::local_space, kRounds>(lefts[i], left + at, left_pitch);
      }
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        Right rights;
        load<kRightSpace, kRounds>(rights, right + (depth * right_pitch) + (j * Shape::kColumns),
                                   right_pitch);
#pragma unroll
        for (int i = 0; i < kDown; ++i)
          matrix::joint_matrix_mad(own_warp(), sums_[i][j], lefts[i], rights, sums_[i][j]);
      }
    }
  }

  template <address_space kSpace, int kCount = kRows>
  NF_DEVICE void store(float* to, int pitch, bool adds = false, int first = 0) {
    constexpr auto kLayout = matrix::layout::row_major;
#pragma unroll
    for (int i = 0; i < kCount / Shape::kRows * kAcross; ++i) {
      Sums& sums = sums_[(first / Shape::kRows) + (i / kAcross)][i % kAcross];
      const auto corner = pointer<kSpace>(to + (i / kAcross * Shape::kRows * pitch) +
                                          (i % kAcross * Shape::kColumns));
      if (adds) {
        Sums stored;
        matrix::joint_matrix_load(own_warp(), stored, corner, pitch, kLayout);
        matrix::joint_matrix_apply(own_warp(), sums, stored, [](float& a, float& b) { a += b; });
      }
      matrix::joint_matrix_store(own_warp(), sums, corner, pitch, kLayout);
    }
  }

 private:
  using Shape = MatrixShape;
  static constexpr int kDown = kRows / Shape::kRows;
  static constexpr int kAcross = kColumns / Shape::kColumns;
  static constexpr int kStep = Shape::kDepthBytes / sizeof(T);
  static constexpr bool kIsTf32 = sizeof(T) == 4;

  using Stored = std::conditional_t<std::is_same_v<T, BrainHalf>, sycl::ext::oneapi::bfloat16, T>;
  using Factor = std::conditional_t<kIsTf32, matrix::precision::tf32, Stored>;
  using Left =
      matrix::joint_matrix<sycl::sub_group, Factor, matrix::use::a, Shape::kRows, kStep,
                           kTransposed ? matrix::layout::col_major : matrix::layout::row_major>;
  using Right = matrix::joint_matrix<sycl::sub_group, Factor, matrix::use::b, kStep,
                                     Shape::kColumns, matrix::layout::row_major>;
  using Sums = matrix::joint_matrix<sycl::sub_group, float, matrix::use::accumulator, Shape::kRows,
                                    Shape::kColumns>;

  template <address_space kSpace, class Element>
  NF_DEVICE static auto pointer(Element* address) {
    return oneapi::static_address_cast<kSpace>(address);
  }

  template <address_space kSpace, bool kRounds, class Matrix>
  NF_DEVICE static void load(Matrix& to, const T* from, int pitch) {
    matrix::joint_matrix_load(own_warp(), to,
                              pointer<kSpace>(reinterpret_cast<const Stored*>(from)), pitch);
    if constexpr (kRounds) {
      matrix::joint_matrix_apply(own_warp(), to,
                                 [](float& value) { value = matrix::round_to_tf32(value); });
    }
  }

  Sums sums_[kDown][kAcross];
};

/// With `kJoint` on the matrix units, if the target's compiler can load the factors.
template <bool kJoint, class T, int kRows, int kColumns, bool kTransposed = false>
using TileSums = std::conditional_t<kJoint && (!kTransposed || MatrixShape::kTransposes),
                                    JointSums<T, kRows, kColumns, kTransposed>,
                                    PlainSums<T, kRows, kColumns, kTransposed>>;

}  // namespace nearfield::gpu
