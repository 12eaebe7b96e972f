#include "core/interruption.h"

#include <ctime>
#include <utility>

namespace nearfield {
namespace {

const InterruptionScope*& innermost() {
  thread_local const InterruptionScope* scope = nullptr;
  return scope;
}

/// The coarse clock is a few loads, where steady_clock may be a system call in a virtual machine.
int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

}  // namespace

InterruptionScope::InterruptionScope(Check check, const void* subject)
    : check_(check),
      subject_(subject),
      due_(milliseconds() + kIntervalMilliseconds),
      outer_(std::exchange(innermost(), this)) {}

InterruptionScope::~InterruptionScope() { innermost() = outer_; }

void InterruptionScope::poll() {
  const InterruptionScope* scope = innermost();
  if (scope == nullptr) return;
  const int64_t now = milliseconds();
  if (now < scope->due_) return;
  scope->due_ = now + kIntervalMilliseconds;
  scope->check_(scope->subject_);
}

}  // namespace nearfield
