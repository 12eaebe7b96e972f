#pragma once

#include <sycl/sycl.hpp>

#include <cstdint>
#include <memory>
#include <vector>

/// Memory on the device, until the end of a call.
struct Arena {
  sycl::queue queue;
  std::vector<std::shared_ptr<void>> blocks;

  template <class T>
  T* empty(int64_t count) {
    T* memory = sycl::malloc_device<T>(count, queue);
    blocks.emplace_back(memory, [own = queue](void* block) { sycl::free(block, own); });
    return memory;
  }

  template <class T>
  const T* upload(const T* values, int64_t count) {
    T* memory = empty<T>(count);
    queue.copy(values, memory, count);
    return memory;
  }
};
