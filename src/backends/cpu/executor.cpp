#include "backends/cpu/executor.h"

#include <numeric>
#include <utility>

namespace nearfield::cpu {

void Executor::prefix_sums(const int64_t* counts, int64_t* sums, int64_t count) {
  constexpr int64_t kBlock = 1 << 16;
  const int64_t num_blocks = ceil_div(count, kBlock);
  const auto memory = scratch<int64_t>(num_blocks + 1);
  int64_t* bases = memory.get();
  bases[0] = 0;
  for_blocks(count, kBlock, [&](int64_t begin, int64_t end, int) {
    bases[(begin / kBlock) + 1] = std::reduce(counts + begin, counts + end);
  });
  std::partial_sum(bases, bases + num_blocks + 1, bases);
  for_blocks(count, kBlock, [&](int64_t begin, int64_t end, int) {
    int64_t sum = bases[begin / kBlock];
    for (int64_t i = begin; i < end; ++i) sums[i] = std::exchange(sum, sum + counts[i]);
  });
  sums[count] = bases[num_blocks];
}

}  // namespace nearfield::cpu
