// SYCL has no free that is ordered on a queue, and `sycl::free` of memory in use is undefined. So
// blocks that are let go stay here, with the events that end their use, and serve later requests.

#include "backends/sycl/memory.h"

#include <algorithm>
#include <bit>
#include <list>
#include <mutex>

#include "backends/sycl/devices.h"
#include "backends/sycl/stream.h"

namespace nearfield::gpu {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kMaxKeptBlocks = 256;

// The sanitizer only sees overruns of exact sizes, and stale uses of memory that was freed.
#ifdef NEARFIELD_SYCL_SANITIZE
constexpr bool kReuse = false;
#else
constexpr bool kReuse = true;
#endif

/// Eight sizes per power of two: requests of about one size share blocks, and waste under 1/8.
int64_t block_size(int64_t bytes) {
  if (!kReuse) return bytes;
  const auto step = static_cast<int64_t>(std::max(std::bit_floor<size_t>(bytes) / 8, kAlignment));
  return (bytes + step - 1) / step * step;
}

struct Block {
  void* data;
  int64_t bytes;
  sycl::usm::alloc kind;
  Stream stream;
  std::vector<sycl::event> last_use;

  [[nodiscard]] bool is_idle() const { return are_complete(last_use); }

  [[nodiscard]] bool can_serve(const Block& request) const {
    if (bytes != request.bytes || kind != request.kind) return false;
    // The host writes its memory at once, not in the stream's order.
    if (stream == request.stream && kind == sycl::usm::alloc::device) return true;
    const sycl::queue& other = request.stream.queue();
    return stream.queue().get_context() == other.get_context() &&
           stream.queue().get_device() == other.get_device() && is_idle();
  }
};

class Cache {
 public:
  /// The memory of a kept block that can serve the request, or null.
  void* take(const Block& request) {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(blocks_, [&](const Block& block) { return block.can_serve(request); });
    if (found == blocks_.end()) return nullptr;
    void* data = found->data;
    blocks_.erase(found);
    return data;
  }

  void keep(Block block) {
    const std::scoped_lock lock(mutex_);
    blocks_.push_front(std::move(block));
  }

  /// Frees the idle blocks, except for the most recent ones that fit in `bytes`.
  void shrink_to(int64_t bytes) {
    std::list<Block> freed;
    std::unique_lock lock(mutex_);
    size_t position = 0;
    for (auto next = blocks_.begin(); next != blocks_.end(); ++position) {
      const auto block = next++;
      if (block->bytes <= bytes && position < kMaxKeptBlocks) {
        bytes -= block->bytes;
      } else if (block->is_idle()) {
        freed.splice(freed.end(), blocks_, block);
      }
    }
    lock.unlock();
    for (const Block& block : freed) sycl::free(block.data, block.stream.queue());
  }

  /// For when memory has run out, and a wait is better than an error.
  void wait_and_clear() {
    std::vector<sycl::event> events;
    std::unique_lock lock(mutex_);
    for (const Block& block : blocks_) {
      events.insert(events.end(), block.last_use.begin(), block.last_use.end());
    }
    lock.unlock();
    sycl::event::wait(events);
    shrink_to(0);
  }

 private:
  std::mutex mutex_;
  std::list<Block> blocks_;  // the most recent first
};

Cache& cache() {
  static auto* const instance = new Cache;  // never destroyed: the runtime may shut down first
  return *instance;
}

void* obtain(const Block& request, int64_t kept_bytes) {
  if (void* data = kReuse ? cache().take(request) : nullptr) return data;
  const auto fresh = [&] {
    return sycl::aligned_alloc(kAlignment, request.bytes, request.stream.queue(), request.kind);
  };
  cache().shrink_to(kReuse ? kept_bytes : 0);
  if (void* data = fresh()) return data;
  cache().wait_and_clear();
  return fresh();
}

}  // namespace

std::shared_ptr<void> allocate_usm(const Context& ctx, int64_t bytes, sycl::usm::alloc kind) {
  const int64_t device_bytes = device_at(ctx.device().index).limits().global_bytes;
  if (bytes > device_bytes) return nullptr;
  Block block{.data = nullptr,
              .bytes = block_size(bytes),
              .kind = kind,
              .stream = Stream(ctx),
              .last_use = {}};
  block.data = check_sycl("allocate", [&] { return obtain(block, device_bytes / 8); });
  if (block.data == nullptr) return nullptr;
  return {block.data, [block](void* /*data*/) mutable noexcept {
            try {
              block.last_use = block.stream.pending();
              cache().keep(std::move(block));
            } catch (const std::exception&) {
              return;  // The runtime is shutting down, or the next op reports its state.
            }
          }};
}

std::shared_ptr<void> allocate_on_host(const Context& ctx, int64_t bytes) {
  auto memory = allocate_usm(ctx, bytes, sycl::usm::alloc::host);
  if (!memory) throw MemoryError(text("cannot allocate ", bytes, " bytes of page-locked memory"));
  return memory;
}

}  // namespace nearfield::gpu
