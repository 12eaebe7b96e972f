#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace nearfield {

/// Other libraries switch the processor to flushing subnormals, which would change distances and
/// radii. While this lives, the thread keeps them and rounds to nearest.
class DefaultFloatMode {
 public:
#ifdef __x86_64__
  DefaultFloatMode() {
    if ((saved_ & ~kStatusFlags) != kDefault) _mm_setcsr(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if ((saved_ & ~kStatusFlags) != kDefault) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace nearfield
