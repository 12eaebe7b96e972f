#include "nearfield/context.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/backend.h"
#include "core/layout.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {
namespace {

constexpr int kMaxThreads = 1024;

int initial_num_threads() {
  // Launchers such as torchrun share out a machine's cores through this variable.
  if (const char* setting = std::getenv("OMP_NUM_THREADS")) {
    const long count = std::strtol(setting, nullptr, 10);
    if (count >= 1) return static_cast<int>(std::min<long>(count, kMaxThreads));
  }
  cpu_set_t usable;
  return sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
}

std::atomic<int>& default_num_threads() {
  static std::atomic<int> count = initial_num_threads();
  return count;
}

void check_num_threads(const char* op, int count, int least) {
  if (count < least || count > kMaxThreads) {
    throw ValueError(text(op, ": the number of threads must be between ", least, " and ",
                          kMaxThreads, ", got ", count));
  }
}

/// Faulting a large result in by 4 KiB pages takes longer than computing it.
void ask_for_huge_pages(void* data, int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kHugePage);
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

}  // namespace

void set_num_threads(int count) {
  check_num_threads("set_num_threads", count, 1);
  default_num_threads() = count;
}

int get_num_threads() { return default_num_threads(); }

Context::Context(Device device, void* stream) : device_(device), stream_(stream) {
  backend_for(device);
}

Context Context::cpu(int num_threads) {
  check_num_threads("Context::cpu", num_threads, 0);
  Context ctx(Device::cpu());
  ctx.num_threads_ = num_threads;
  return ctx;
}

Context Context::sycl(void* queue) {
  const int index = queue != nullptr ? backend_for(Device::sycl()).device_of_stream(queue) : 0;
  return Context(Device::sycl(index), queue);
}

int Context::num_threads() const { return num_threads_ > 0 ? num_threads_ : get_num_threads(); }

Tensor Context::empty(Shape shape, DType dtype) const {
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 0; })) {
    throw ValueError(text("no tensor can have shape ", shape));
  }
  const auto bytes = byte_size(shape, dtype);
  if (!bytes) throw MemoryError(text("shape ", shape, " of ", dtype, " exceeds any memory"));

  std::shared_ptr<void> memory;
  if (allocator_) {
    memory = allocator_(shape, dtype);
  } else {
    // An empty tensor gets an address too: DLPack consumers tell the device by it.
    memory = backend_for(device_).allocate(*this, std::max<int64_t>(*bytes, 1));
  }
  if (memory == nullptr && *bytes > 0) {
    throw MemoryError(text("cannot allocate ", *bytes, " bytes on ", device_, " for shape ", shape,
                           " of ", dtype));
  }
  if (device_.type == DeviceType::cpu) ask_for_huge_pages(memory.get(), *bytes);
  TensorView view(memory.get(), std::move(shape), {}, dtype, device_);
  return {std::move(view), std::move(memory)};
}

void Context::synchronize() const { backend_for(device_).synchronize(*this); }

}  // namespace nearfield
