#pragma once

// A warpgroup's product of two factors in shared memory, with 64 rows and a depth of 32 bytes. Its
// sums are laid out as those of `mma`, with 16 rows in each warp. For sm_90a.

#include <cstdint>

#include "backends/cuda/voxel_conv/ring.cuh"

namespace nearfield::gpu {

/// Describes a factor made of swizzled lines. If lines run along its rows or columns rather than
/// its depth, `panel_bytes` leads from one line's worth of those to the next.
__device__ inline uint64_t describe(uint32_t address, uint32_t panel_bytes = kUnitBytes) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  return kSwizzle128 | (uint64_t{kSwizzleBytes / 16} << 32) | ((panel_bytes / 16) << 16) |
         ((address & 0x3ffffU) / 16);
}

// PTX names each register of the sums. The two descriptors are operands 0 and 1.
#define NF_NAMES_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define NF_NAMES_64 NF_NAMES_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define NF_NAMES_96 NF_NAMES_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define NF_NAMES_128 NF_NAMES_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define NF_NAMES_256                                                               \
  NF_NAMES_128                                                                     \
  ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81"               \
  ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"               \
  ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113" \
  ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define NF_FOUR(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define NF_GROUP(i) NF_FOUR(4 * i), NF_FOUR(4 * i + 1), NF_FOUR(4 * i + 2), NF_FOUR(4 * i + 3)
#define NF_SUMS_32 NF_GROUP(0)
#define NF_SUMS_64 NF_SUMS_32, NF_GROUP(1)
#define NF_SUMS_96 NF_SUMS_64, NF_GROUP(2)
#define NF_SUMS_128 NF_SUMS_96, NF_GROUP(3)
#define NF_SUMS_256 NF_SUMS_128, NF_GROUP(4), NF_GROUP(5), NF_GROUP(6), NF_GROUP(7)
#define NF_WGMMA(n, depth_and_types, rest)                                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n depth_and_types " {" NF_NAMES_##n \
               "}, %0, %1, 1, 1, 1" rest ";"                                            \
               : "+l"(left), "+l"(right), NF_SUMS_##n                                   \
               : "n"(kTransposed ? 1 : 0))
#define NF_WIDTH(n, flag)                                                         \
  if constexpr (kFragments == n / 8) {                                            \
    if constexpr (kFactors == Factors::float16)                                   \
      NF_WGMMA(n, "k16.f32.f16.f16", ", " flag ", " flag);                        \
    if constexpr (kFactors == Factors::bfloat16)                                  \
      NF_WGMMA(n, "k16.f32.bf16.bf16", ", " flag ", " flag);                      \
    if constexpr (kFactors == Factors::tf32) NF_WGMMA(n, "k8.f32.tf32.tf32", ""); \
  }

/// Starts sums += left * right. With `kTransposed`, which only 16-bit factors allow, each line of
/// both is one step of the depth.
template <Factors kFactors, bool kTransposed, int kFragments>
__device__ void start_product(float4 (&sums)[kFragments], uint64_t left, uint64_t right) {
  static_assert((kFragments % 4 == 0 && kFragments <= 16) || kFragments == 32);
  NF_WIDTH(32, "%18")
  NF_WIDTH(64, "%34")
  NF_WIDTH(96, "%50")
  NF_WIDTH(128, "%66")
  NF_WIDTH(256, "%130")
}

/// Keeps the compiler from moving other uses of the sums across this point.
template <int kFragments>
__device__ void pin(float4 (&sums)[kFragments]) {
#pragma unroll
  for (int i = 0; i < kFragments; ++i) asm volatile("" : NF_FOUR(i)::"memory");
}

#undef NF_NAMES_32
#undef NF_NAMES_64
#undef NF_NAMES_96
#undef NF_NAMES_128
#undef NF_NAMES_256
#undef NF_SUMS_32
#undef NF_SUMS_64
#undef NF_SUMS_96
#undef NF_SUMS_128
#undef NF_SUMS_256
#undef NF_FOUR
#undef NF_GROUP
#undef NF_WGMMA
#undef NF_WIDTH

/// Calls `start`, which starts products into `sums`, and waits for them.
template <int kFragments, class Start>
__device__ void run_products(float4 (&sums)[kFragments], Start start) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

}  // namespace nearfield::gpu
