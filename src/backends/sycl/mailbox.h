#pragma once

#include <cstdint>
#include <memory>

#include "backends/sycl/executor.h"
#include "backends/sycl/memory.h"

namespace nearfield::gpu {

/// A number in the host's memory that a kernel writes.
class Mailbox {
 public:
  static constexpr int64_t kEmpty = -1;

  explicit Mailbox(const Executor& exec)
      : stream_(exec.context()), memory_(allocate_on_host(exec.context(), sizeof(int64_t))) {
    *slot() = kEmpty;
  }

  [[nodiscard]] int64_t* slot() const { return static_cast<int64_t*>(memory_.get()); }

  [[nodiscard]] int64_t after_stream() const {
    Stream(stream_).wait();
    return *slot();
  }

  /// SYCL lets the host look only once the kernel has ended.
  [[nodiscard]] int64_t on_arrival() const { return after_stream(); }

 private:
  Stream stream_;
  std::shared_ptr<void> memory_;
};

}  // namespace nearfield::gpu
