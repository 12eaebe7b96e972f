#pragma once

#include <type_traits>

#include "algorithms/indexing/transfer.h"

namespace nearfield::gpu {

/// Loads and stores for data that is touched once. It is the first to leave the cache, which keeps
/// room for what is touched at random.
struct Streaming {
  template <class T>
  using Word = std::conditional_t<sizeof(T) == 16, ulonglong2, T>;

  template <class T>
  NF_INLINE static T load(const T* from) {
#ifdef __CUDA_ARCH__
    return bits_as<T>(__ldcs(reinterpret_cast<const Word<T>*>(from)));
#else
    return *from;
#endif
  }

  template <class T>
  __device__ static void store(T* to, T value) {
    __stcs(reinterpret_cast<Word<T>*>(to), bits_as<Word<T>>(value));
  }
};

}  // namespace nearfield::gpu
