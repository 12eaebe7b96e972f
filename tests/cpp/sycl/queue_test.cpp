#include "nearfield/sycl.h"

#include <chrono>
#include <future>

#include "../device_test.h"

namespace nearfield::test {
namespace {

constexpr int64_t kPoints = 3000;
constexpr int64_t kChannels = 3;

bool is_complete(const sycl::event& event) {
  return event.get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

/// A command that ends when the test says so. It gives up in the end, so that a hidden wait fails
/// the test instead of hanging it.
class Gate {
 public:
  explicit Gate(sycl::queue queue)
      : event_(queue.submit([opened = opener_.get_future().share()](sycl::handler& group) {
          group.host_task([opened] { opened.wait_for(std::chrono::seconds(120)); });
        })) {}

  [[nodiscard]] const sycl::event& event() const { return event_; }

  void open() {
    EXPECT_FALSE(is_complete(event_)) << "something has waited for the gate";
    opener_.set_value();
  }

 private:
  std::promise<void> opener_;
  sycl::event event_;
};

/// A search, a convolution and its gradients, none of which has to wait. All but the result is let
/// go at once.
Tensor step(const Context& ctx, const TensorView& points) {
  const std::vector<float> weights = uniform(8 * 3 * kChannels, 2);
  const Tensor filters =
      copy(ctx, {weights.data(), {2, 2, 2, 3, kChannels}, {}, float32, Device::cpu()});
  const Neighbors found = radius_search(ctx, points, {.radius = 0.1, .capacity = 50'000});
  const ContinuousConvOptions options{.extent = 0.2, .normalize = true};
  const Tensor out = continuous_conv(ctx, points, filters, points, points, found, options);
  const ConvGradients gradients =
      continuous_conv_backward(ctx, out, points, filters, points, points, found,
                               {.features = true, .filters = true, .points = true}, options);
  return continuous_conv_transpose(ctx, *gradients.features, *gradients.filters, points, points,
                                   found, options);
}

/// The parameter says whether the queue is in order.
class OnQueue : public testing::TestWithParam<bool> {
 protected:
  OnQueue() {
    const sycl::device device = sycl::device::get_devices().front();
    // A context of the caller's own, in which memory of the default one is not valid.
    queue = sycl::queue(sycl::context(device), device,
                        GetParam() ? sycl::property_list{sycl::property::queue::in_order{}}
                                   : sycl::property_list{});
    const SyclContext ctx(queue);
    const std::vector<float> host = uniform(kPoints * 3, 1);
    source = copy(ctx, {host.data(), {kPoints, 3}, {}, float32, Device::cpu()});
    points = ctx.empty({kPoints, 3}, float32);
    const Tensor result = copy_to_cpu(ctx, step(ctx, source));
    expected.assign(result.data<float>(), result.data<float>() + result.size());
    queue.memset(points.data(), 0, points.nbytes()).wait();
  }

  /// With a copy of the caller's, which starts after `done`.
  std::vector<float> read(const Tensor& out, const sycl::event& done) {
    std::vector<float> host(out.size());
    queue.memcpy(host.data(), out.data(), out.nbytes(), done).wait();
    return host;
  }

  sycl::queue queue;
  Tensor source;
  Tensor points;  ///< Zero, until a test's producer copies `source` to it.
  std::vector<float> expected;
};

TEST_P(OnQueue, WorkStartsAfterTheEventsAndNothingWaitsForIt) {
  Gate gate(queue);
  const sycl::event produced =
      queue.memcpy(points.data(), source.data(), points.nbytes(), gate.event());
  Tensor out;
  sycl::event done;
  {
    const SyclContext ctx(queue, {produced});
    out = step(ctx, points);
    done = ctx.event();
  }
  EXPECT_FALSE(is_complete(done));
  gate.open();
  EXPECT_EQ(read(out, done), expected);
}

TEST_P(OnQueue, WorkStartsAfterASlowKernel) {
  const float* from = source.data<float>();
  auto* to = points.data<float>();
  const sycl::event produced = queue.single_task([=] {
    uint32_t state = sycl::bit_cast<uint32_t>(from[0]) | 1U;
    for (int i = 0; i < 100'000'000; ++i) state = (state * state) + 2;  // stays odd
    for (int i = 0; i < kPoints * 3; ++i) to[i] = state != 0 ? from[i] : 0;
  });
  const SyclContext ctx(queue, {produced});
  const Tensor out = step(ctx, points);
  EXPECT_EQ(read(out, ctx.event()), expected);
}

TEST_P(OnQueue, TheEventCoversAllThatWasNamed) {
  const SyclContext ctx(queue);
  EXPECT_TRUE(is_complete(ctx.event()));
  Gate gate(sycl::queue(queue.get_context(), queue.get_device()));
  const Tensor out = step(ctx, source);
  ctx.depends_on({gate.event()});

  sycl::event done = ctx.event();

  EXPECT_FALSE(is_complete(done));
  gate.open();
  EXPECT_EQ(read(out, done), expected);
}

TEST_P(OnQueue, MemoryIsNotReusedElsewhereBeforeItsKernelsEnd) {
  Gate gate(queue);
  const SyclContext held(queue, {gate.event()});
  const Tensor late = step(held, source);
  const void* dropped = held.empty({12'345}, float32).data();

  // Out of order, the same queue is free to run this first.
  const SyclContext other(GetParam() ? sycl::queue(queue.get_context(), queue.get_device())
                                     : queue);
  EXPECT_NE(other.empty({12'345}, float32).data(), dropped);
  const Tensor early = copy_to_cpu(other, step(other, source));
  EXPECT_EQ(std::vector(early.data<float>(), early.data<float>() + early.size()), expected);

  gate.open();
  EXPECT_EQ(read(late, held.event()), expected);
}

TEST_P(OnQueue, SynchronizingTheDeviceCoversTheCallersQueue) {
  const SyclContext ctx(queue);
  const Tensor out = step(ctx, source);
  synchronize(ctx.device());
  EXPECT_TRUE(is_complete(ctx.event()));
}

TEST_P(OnQueue, MemoryIsOnTheDeviceOnly) {
  EXPECT_EQ(sycl::get_pointer_type(points.data(), queue.get_context()), sycl::usm::alloc::device);
  EXPECT_THROW((void)SyclContext(queue).empty({int64_t{1} << 50}, uint8), MemoryError);
}

TEST_P(OnQueue, ABareQueueHasToBeInOrder) {
  const Context ctx = Context::sycl(&queue);
  if (GetParam()) {
    EXPECT_EQ(read(step(ctx, source), {}), expected);
  } else {
    EXPECT_THROW(step(ctx, source), ValueError);
  }
}

INSTANTIATE_TEST_SUITE_P(Sycl, OnQueue, testing::Bool(),
                         [](const auto& info) { return info.param ? "in_order" : "out_of_order"; });

}  // namespace
}  // namespace nearfield::test
