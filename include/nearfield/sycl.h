#pragma once

// Ops on the caller's SYCL queue. Needs the major version of oneAPI that built nearfield's plugin.

#include <sycl/sycl.hpp>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "nearfield/context.h"

namespace nearfield {
namespace detail {

/// Puts commands in order on a queue that may not: each waits for `events`, and then replaces them.
struct SyclChain {
  explicit SyclChain(sycl::queue queue) : queue(std::move(queue)) {}

  sycl::queue queue;
  std::mutex mutex;
  std::vector<sycl::event> events;
};

}  // namespace detail

/// A context on a SYCL queue, in order or not. The ops called with it, or with a copy of it, run
/// one after the other; nothing else on an out-of-order queue is waited for or held up.
///
/// Tensors are USM memory of the queue's context. Scratch memory and dropped results are not reused
/// or freed before `event()`, as it was when they were let go, is complete. A custom allocator has
/// to do likewise. Neither making nor destroying the context waits.
class SyclContext : public Context {
 public:
  /// Work starts after the events in `after`. Throws DeviceError if the plugin does not load.
  explicit SyclContext(sycl::queue queue, const std::vector<sycl::event>& after = {})
      : Context(make(std::move(queue))) {
    depends_on(after);
  }

  /// Makes later ops wait for these events too. Name your own kernels that use a result here if
  /// you drop it before they end.
  void depends_on(const std::vector<sycl::event>& events) const {
    const std::scoped_lock lock(chain().mutex);
    chain().events.insert(chain().events.end(), events.begin(), events.end());
  }

  /// Completes when all ops so far, and all events named, have. Does not wait.
  [[nodiscard]] sycl::event event() const {
    const std::scoped_lock lock(chain().mutex);
    std::vector<sycl::event>& events = chain().events;
    if (events.empty()) return {};
    // Not a barrier, whose submission blocks while one of the events is a host task's.
    if (events.size() > 1) {
      events = {chain().queue.submit([&](sycl::handler& group) { group.depends_on(events); })};
    }
    return events.front();
  }

 private:
  static Context make(sycl::queue queue) {
    const auto chain = std::make_shared<detail::SyclChain>(std::move(queue));
    Context ctx = Context::sycl(&chain->queue);
    detail::ContextAccess::sycl_chain(ctx) = chain;
    return ctx;
  }

  [[nodiscard]] detail::SyclChain& chain() const {
    return *detail::ContextAccess::sycl_chain(*this);
  }
};

}  // namespace nearfield
