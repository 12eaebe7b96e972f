// The portable sweeps, compiled for AVX2. They wait for memory then, so AVX-512 takes them too.

#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "algorithms/segments/portable_ops.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/simd/simd.h"

namespace nearfield::cpu {
namespace {

NF_BEGIN_ISA
/// Whatever is inlined here takes on the instruction set.
template <class Body>
__attribute__((flatten)) void run_items(const Body& body, int64_t begin, int64_t end) {
  const Body local = body;  // which the compiler knows that no store can change
  for (int64_t i = begin; i < end; ++i) local(i);
}
NF_END_ISA

struct Avx2Executor : Executor {
  using Executor::Executor;

  template <class Body>
  void for_each(const char* /*name*/, int64_t count, const Body& body, int64_t cost) const {
    for_blocks(count, items_per_task(cost),
               [&](int64_t begin, int64_t end, int) { run_items(body, begin, end); });
  }
};

}  // namespace

SegmentOps avx2_segment_kernels() { return segment::portable_ops<Executor, Avx2Executor>(); }

}  // namespace nearfield::cpu

#endif
