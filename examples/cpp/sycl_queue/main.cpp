// A search between two kernels of the caller's, on an out-of-order queue, with one wait at the end.

#include <nearfield/nearfield.h>
#include <nearfield/sycl.h>

#include <cstdint>
#include <iostream>

namespace nf = nearfield;

int main() try {
  constexpr int kCount = 1000;
  sycl::queue queue;
  auto* line = sycl::malloc_device<float>(kCount, queue);
  auto* inner = sycl::malloc_shared<int>(1, queue);
  *inner = 0;
  const sycl::event placed =
      queue.parallel_for(kCount, [=](sycl::id<1> i) { line[i] = static_cast<float>(i[0]); });

  // A capacity fixes the size of the result, so the search has nothing to wait for.
  const nf::SyclContext ctx(queue, {placed});
  const nf::TensorView points(line, {kCount, 1}, {}, nf::float32, ctx.device());
  const nf::Neighbors found = nf::radius_search(ctx, points, {.radius = 1.0, .capacity = 4000});

  const auto* counts = found.counts.data<int64_t>();
  queue
      .parallel_for(
          kCount, ctx.event(),
          [=](sycl::id<1> i) {
            sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device> total(
                *inner);
            if (counts[i] == 3) ++total;
          })
      .wait();
  std::cout << *inner << " points have a neighbour on both sides\n";
  sycl::free(line, queue);
  sycl::free(inner, queue);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
