#pragma once

#include <cstdint>
#include <functional>

#include "nearfield/export.h"

namespace nearfield {

/// While this lives, long CPU work on its thread calls `check(subject)` about twenty times a
/// second. Whatever that throws ends the op.
class NF_API InterruptionScope {
 public:
  using Check = void (*)(const void* subject);
  static constexpr int64_t kIntervalMilliseconds = 50;

  explicit InterruptionScope(Check check, const void* subject = nullptr);
  ~InterruptionScope();
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  InterruptionScope(InterruptionScope&&) = delete;
  InterruptionScope& operator=(InterruptionScope&&) = delete;

  /// Calls this thread's innermost check, if it is due. Otherwise it takes a few nanoseconds.
  static void poll();

  /// Polls until `is_done()`.
  static void poll_until(const std::function<bool()>& is_done);

 private:
  Check check_;
  const void* subject_;
  mutable int64_t due_;
  const InterruptionScope* outer_;
};

}  // namespace nearfield
