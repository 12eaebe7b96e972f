#pragma once

#include <sycl/sycl.hpp>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/text.h"
#include "nearfield/error.h"
#include "nearfield/sycl.h"

// Not nearfield::sycl, which would hide SYCL's own namespace.
namespace nearfield::gpu {

bool are_complete(const std::vector<sycl::event>& events);

/// An event after all of the queue's commands so far. Do not use the queue's own
/// `ext_oneapi_submit_barrier` or `ext_oneapi_empty`: on OpenCL, DPC++ 2025.3 has them read the
/// queue's last event without a lock, while another thread's command may release it.
sycl::event submit_barrier(sycl::queue& queue);

/// Calls `work`, and turns SYCL's exceptions into ours.
template <class Work>
auto check_sycl(const char* what, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const sycl::exception& error) {
    const std::string message = text("SYCL failed in ", what, ": ", error.what());
    if (error.code() == sycl::errc::memory_allocation) throw MemoryError(message);
    throw DeviceError(message);
  }
}

/// A context's queue, on which commands run in the order of their submission.
class Stream {
 public:
  /// Throws ValueError for an out-of-order queue that does not come from a SyclContext.
  explicit Stream(const Context& ctx);

  [[nodiscard]] const sycl::queue& queue() const { return queue_; }

  /// Submits the command that `record(handler)` makes. An event costs as much as a launch, so a
  /// bare queue gets none.
  template <class Record>
  void submit(const char* name, const Record& record) {
    check_sycl(name, [&] {
      if (chain_) {
        const std::scoped_lock lock(chain_->mutex);
        chain_->events = {queue_.submit([&](sycl::handler& group) {
          group.depends_on(chain_->events);
          record(group);
        })};
      } else {
        sycl::ext::oneapi::experimental::submit(queue_, record);
      }
      note_use();
    });
  }

  /// The events after which all commands so far are complete. On an in-order queue that includes
  /// the caller's own.
  [[nodiscard]] std::vector<sycl::event> pending();

  /// Returns once `host` is written.
  void download(void* host, const void* device, int64_t bytes);

  void wait();

  /// Whether each one's later commands follow the other's earlier ones.
  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  void note_use() const;

  int device_;
  std::shared_ptr<detail::SyclChain> chain_;  ///< Null for a bare in-order queue.
  sycl::queue queue_;
};

}  // namespace nearfield::gpu
