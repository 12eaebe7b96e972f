#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace nearfield {

/// Other libraries switch the processor to flushing subnormals, which would change distances and
/// radii. While this lives, the thread keeps them and rounds to nearest.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if ((saved_ & ~kStatusFlags) != kDefault) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if ((saved_ & ~kStatusFlags) != kDefault) write(saved_);
  }

 private:
#ifdef __x86_64__
  static constexpr unsigned kDefault = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  static unsigned read() { return _mm_getcsr(); }
  static void write(unsigned mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr unsigned kDefault = 0;
  static constexpr unsigned kStatusFlags = 0;
  static unsigned read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return static_cast<unsigned>(mode);
  }
  static void write(unsigned mode) { asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode})); }
#else
  static constexpr unsigned kDefault = 0;
  static constexpr unsigned kStatusFlags = 0;
  static unsigned read() { return kDefault; }
  static void write(unsigned /*mode*/) {}
#endif

  unsigned saved_ = read();
};

}  // namespace nearfield
