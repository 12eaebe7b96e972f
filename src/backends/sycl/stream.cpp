#include "backends/sycl/stream.h"

#include <algorithm>

#include "backends/sycl/devices.h"

namespace nearfield::gpu {

bool are_complete(const std::vector<sycl::event>& events) {
  return std::ranges::all_of(events, [](const sycl::event& event) {
    return event.get_info<sycl::info::event::command_execution_status>() ==
           sycl::info::event_command_status::complete;
  });
}

sycl::event submit_barrier(sycl::queue& queue) {
  return check_sycl("a barrier", [&] {
    return queue.submit([](sycl::handler& group) { group.ext_oneapi_barrier(); });
  });
}

Stream::Stream(const Context& ctx)
    : device_(ctx.device().index),
      chain_(detail::ContextAccess::sycl_chain(ctx)),
      queue_(ctx.stream() != nullptr ? *static_cast<sycl::queue*>(ctx.stream())
                                     : device_at(device_).default_queue()) {
  if (!chain_ && !queue_.is_in_order()) {
    throw ValueError("an out-of-order queue needs a SyclContext, from nearfield/sycl.h");
  }
}

std::vector<sycl::event> Stream::pending() {
  std::vector<sycl::event> events;
  if (chain_) {
    const std::scoped_lock lock(chain_->mutex);
    events = chain_->events;
  }
  if (queue_.is_in_order()) events.push_back(submit_barrier(queue_));
  return events;
}

void Stream::download(void* host, const void* device, int64_t bytes) {
  submit("download", [&](sycl::handler& group) { group.memcpy(host, device, bytes); });
  wait();
}

void Stream::wait() {
  check_sycl("a wait", [&] { sycl::event::wait_and_throw(pending()); });
}

void Stream::note_use() const { device_at(device_).note_use(queue_); }

}  // namespace nearfield::gpu
