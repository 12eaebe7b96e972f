// What `make sanitize` gives ThreadSanitizer to look at: callers that share the pool and an index.

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <future>
#include <stdexcept>
#include <vector>

#include "core/interruption.h"
#include "device_test.h"

namespace nearfield::test {
namespace {

constexpr int64_t kNumPoints = 5000;
constexpr int kPoolThreads = 3;

TensorView as_points(const std::vector<float>& values, int64_t dim) {
  return {values.data(), {std::ssize(values) / dim, dim}, {}, float32, Device::cpu()};
}

std::vector<int64_t> elements(const Tensor& tensor) {
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.size()};
}

TEST(Threads, EightCallersShareThePoolAndAnIndex) {
  const Context ctx = Context::cpu(kPoolThreads);
  const std::vector<float> values = uniform(3 * kNumPoints, 1);
  const TensorView points = as_points(values, 3);
  const SpatialIndex index(ctx, points);
  const auto search = [&] {
    return std::array{elements(index.knn(ctx, {.k = 4}).indices),
                      elements(index.radius_search(ctx, {.radius = 0.05}).indices),
                      elements(radius_search(ctx, points, {.radius = 0.05}).indices)};
  };
  const auto expected = search();
  std::array<std::future<decltype(search())>, 8> callers;
  for (auto& caller : callers) caller = std::async(std::launch::async, search);
  for (auto& caller : callers) EXPECT_EQ(caller.get(), expected);
}

void give_up(const void* /*unused*/) { throw std::domain_error("given up"); }

TEST(Threads, AnInterruptedOpLeavesThePoolUsable) {
  constexpr int64_t kDim = 16;
  const Context ctx = Context::cpu(kPoolThreads);
  const std::vector<float> values = uniform(kDim * 300'000, 2);
  {
    const InterruptionScope scope(give_up);
    EXPECT_THROW(knn(ctx, as_points(values, kDim), {.k = 1}), std::domain_error);
  }
  const std::vector<float> line{0, 3, 1};
  EXPECT_EQ(elements(knn(ctx, as_points(line, 1), {.k = 2}).indices),
            (std::vector<int64_t>{0, 2, 1, 2, 2, 0}));
}

}  // namespace
}  // namespace nearfield::test
