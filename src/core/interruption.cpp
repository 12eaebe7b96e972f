#include "core/interruption.h"

#include <chrono>
#include <ctime>
#include <thread>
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

void InterruptionScope::poll_until(const std::function<bool()>& is_done) {
  // A nap is at least a tenth of a millisecond, which only a long wait can afford.
  const int64_t first_nap = milliseconds() + 20;
  while (!is_done()) {
    poll();
    if (milliseconds() < first_nap) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

}  // namespace nearfield
