// The executor's uses of CUB's device-wide algorithms, which are slow to compile.

#include "backends/cuda/executor.cuh"

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace nearfield::gpu {
namespace {

struct CountOrZero {
  const int64_t* counts;
  int64_t size;

  NF_HD int64_t operator()(int64_t at) const { return at < size ? counts[at] : 0; }
};

/// CUB's algorithms are called twice: to learn how much memory they need, and to run.
template <class Call>
void run_cub(Executor& exec, const char* name, Call call) {
  size_t bytes = 0;
  check_cuda(call(nullptr, bytes), name);
  const auto memory = exec.scratch<std::byte>(static_cast<int64_t>(bytes));
  check_cuda(call(memory.get(), bytes), name);
}

}  // namespace

void Executor::prefix_sums(const int64_t* counts, int64_t* sums, int64_t count) {
  const auto padded = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0),
                                                      CountOrZero{counts, count});
  run_cub(*this, "prefix_sums", [&](void* memory, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, padded, sums, count + 1, stream());
  });
}

template <class Key>
void Executor::sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits) {
  if (count < 2 || bits == 0) return;
  auto other_keys = scratch<Key>(count);
  auto other_values = scratch<int32_t>(count);
  cub::DoubleBuffer<Key> key_buffers(keys.get(), other_keys.get());
  cub::DoubleBuffer<int32_t> value_buffers(values.get(), other_values.get());
  run_cub(*this, "sort_by_key", [&](void* memory, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, key_buffers, value_buffers,
                                           static_cast<int>(count), 0, bits, stream());
  });
  if (key_buffers.selector == 1) keys.swap(other_keys);
  if (value_buffers.selector == 1) values.swap(other_values);
}

template void Executor::sort_by_key(Scratch<uint32_t>&, Scratch<int32_t>&, int64_t, int);
template void Executor::sort_by_key(Scratch<uint64_t>&, Scratch<int32_t>&, int64_t, int);

}  // namespace nearfield::gpu
