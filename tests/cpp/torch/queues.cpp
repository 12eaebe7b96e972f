// SYCL queues as PyTorch's XPU build makes them, for tests that stand in for it.

#include <sycl/sycl.hpp>

#include <chrono>
#include <semaphore>

namespace {

std::counting_semaphore<> releases(0);

}  // namespace

extern "C" {

sycl::queue* make_queue() {
  const sycl::device device = sycl::device::get_devices().front();
  return new sycl::queue(device.get_platform().khr_get_default_context(), device,
                         sycl::property::queue::in_order{});
}

/// A slow producer: copies once `release` is called, or gives up waiting for that.
void copy_when_released(sycl::queue* queue, void* target, const void* source, size_t bytes) {
  queue->submit([](sycl::handler& group) {
    group.host_task([] { (void)releases.try_acquire_for(std::chrono::seconds(60)); });
  });
  queue->memcpy(target, source, bytes);
}

void release() { releases.release(); }

bool is_idle(sycl::queue* queue) { return queue->ext_oneapi_empty(); }

void wait_for(sycl::queue* queue) { queue->wait(); }
}
