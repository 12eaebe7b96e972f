#include "backends/sycl/executor.h"

#include <algorithm>
#include <numeric>

#include "../device_test.h"

namespace nearfield::test {
namespace {

/// Not the default queue: this program's copy of the executor has another one than the plugin.
Context shared_context() { return SyclContext(gpu::device_at(0).default_queue()); }

template <class T>
Scratch<T> to_device(const Context& ctx, const std::vector<T>& values) {
  const auto bytes = static_cast<int64_t>(values.size() * sizeof(T));
  const Tensor memory = copy(ctx, {values.data(), {bytes}, {}, uint8, Device::cpu()});
  return {memory.owner(), static_cast<T*>(memory.data())};
}

template <class T>
std::vector<T> to_host(const Context& ctx, const Scratch<T>& values, int64_t count) {
  std::vector<T> host(count);
  gpu::Stream(ctx).download(host.data(), values.get(), count * sizeof(T));
  return host;
}

TEST(SyclExecutor, PrefixSumsInPlace) {
  const Context ctx = shared_context();
  // Around one tile, and past the size at which a work-group takes several.
  for (const int64_t count : {0, 1, 2047, 2048, 2049, 4096, 100'000, 2'200'001}) {
    std::mt19937_64 engine(count);
    std::vector<int64_t> values(count + 1);
    std::ranges::generate(values, [&] { return engine() >> 30; });
    const auto sums = to_device(ctx, values);

    gpu::Executor(ctx).prefix_sums(sums.get(), sums.get(), count);

    std::exclusive_scan(values.begin(), values.end(), values.begin(), int64_t{0});
    EXPECT_TRUE(to_host(ctx, sums, count + 1) == values) << count;
  }
}

template <class Key>
void expect_stable_sort(int64_t count, int bits) {
  const Context ctx = shared_context();
  std::mt19937_64 engine(count);
  std::vector<Key> keys(count);
  std::ranges::generate(keys, [&] { return static_cast<Key>(engine()); });
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  auto device_keys = to_device(ctx, keys);
  auto device_order = to_device(ctx, order);

  gpu::Executor(ctx).sort_by_key(device_keys, device_order, count, bits);

  const auto low_bits = [&](Key key) -> Key { return key << ((8 * sizeof(Key)) - bits); };
  std::ranges::stable_sort(order, {}, [&](int32_t at) { return low_bits(keys[at]); });
  std::ranges::stable_sort(keys, {}, low_bits);
  EXPECT_TRUE(to_host(ctx, device_order, count) == order) << count << " keys, bits " << bits;
  EXPECT_TRUE(to_host(ctx, device_keys, count) == keys) << count << " keys, bits " << bits;
}

TEST(SyclExecutor, SortIsStableAndReadsOnlyTheLowBits) {
  for (const int64_t count : {1, 2, 4096, 4097, 70'000, 1'100'001}) {
    for (const int bits : {1, 9, 32}) expect_stable_sort<uint32_t>(count, bits);
    for (const int bits : {37, 64}) expect_stable_sort<uint64_t>(count, bits);
  }
}

TEST(SyclExecutor, ExtremesNeedNoWideAtomics) {
  const Context ctx = shared_context();
  std::mt19937_64 engine(1);
  // Few high halves, so that many values tie on them.
  std::vector<int64_t> values(100'000);
  std::ranges::generate(values, [&] { return static_cast<int64_t>(engine()) >> 29; });
  const auto memory = to_device(ctx, values);
  const auto ends = to_device(ctx, std::vector{kLargest<int64_t>, -kLargest<int64_t>});

  gpu::Executor exec(ctx);
  find_extremes(exec, "ends", std::ssize(values),
                [from = memory.get(), to = ends.get()](int64_t i) {
                  gpu::Executor::atomic_min(to, from[i]);
                  gpu::Executor::atomic_max(to + 1, from[i]);
                });

  const auto [least, most] = std::ranges::minmax(values);
  EXPECT_EQ(to_host(ctx, ends, 2), (std::vector{least, most}));
}

}  // namespace
}  // namespace nearfield::test
