#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "algorithms/portable.h"
#include "algorithms/scratch.h"
#include "backends/cpu/thread_pool.h"

namespace nearfield::cpu {

/// The blocks of [0, count), and the threads that share them.
struct Tasks {
  int64_t count;
  int64_t block_size;
  int num_workers;
  const ThreadTeam* team;

  /// Calls `body(begin, end, worker)`. No two calls have the same `worker` at a time.
  template <class Body>
  void run(const Body& body) const {
    const auto task = [&](int64_t block, int worker) {
      body(block * block_size, std::min((block + 1) * block_size, count), worker);
    };
    run_tasks(num_workers, ceil_div(count, block_size), TaskRef(task), *team);
  }
};

/// The executor of algorithms/portable.h on the thread pool.
class Executor : public ExecutorBase {
 public:
  static constexpr int64_t kSerialItems = 512;
  static constexpr bool kIsCpu = true;

  explicit Executor(const Context& ctx)
      : ExecutorBase(ctx, kScratchBlockBytes), num_threads_(ctx.num_threads()) {}

  [[nodiscard]] int num_threads() const { return num_threads_; }

  /// For kernels that give each worker some scratch memory.
  [[nodiscard]] Tasks plan(int64_t count, int64_t block_size,
                           int64_t most_workers = kLargest<int64_t>) const {
    const int64_t useful = std::min(ceil_div(count, block_size), most_workers);
    const auto num_workers = std::clamp<int64_t>(useful, 1, num_threads_);
    return {.count = count,
            .block_size = block_size,
            .num_workers = static_cast<int>(num_workers),
            .team = &context().team()};
  }

  template <class Body>
  void for_blocks(int64_t count, int64_t block_size, const Body& body) const {
    plan(count, block_size).run(body);
  }

  template <class Body>
  void for_each(const char* /*name*/, int64_t count, const Body& body, int64_t cost = 1) const {
    for_blocks(count, items_per_task(cost), [&](int64_t begin, int64_t end, int) {
      const Body local = body;  // which the compiler knows that no store can change
      for (int64_t i = begin; i < end; ++i) local(i);
    });
  }

  static void zero(void* data, int64_t bytes) { std::memset(data, 0, bytes); }

  void prefix_sums(const int64_t* counts, int64_t* sums, int64_t count);

  /// Defined for uint32_t and uint64_t. May exchange the arrays for others.
  template <class Key>
  void sort_by_key(Scratch<Key>& keys, Scratch<int32_t>& values, int64_t count, int bits);

  void sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values, int64_t count,
                     int bits);

  void sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                 int64_t count, int bits);

  template <class T>
  static T read(const T* value) {
    return *value;
  }

  static void atomic_min(int64_t* target, int64_t value) {
    const std::atomic_ref shared(*target);
    for (int64_t seen = shared; value < seen && !shared.compare_exchange_weak(seen, value);) {
    }
  }

  static void atomic_max(int64_t* target, int64_t value) {
    const std::atomic_ref shared(*target);
    for (int64_t seen = shared; value > seen && !shared.compare_exchange_weak(seen, value);) {
    }
  }

 protected:
  static int64_t items_per_task(int64_t cost) { return ceil_div(kTaskNanoseconds, cost); }

 private:
  static constexpr int64_t kScratchBlockBytes = 64 << 10;
  static constexpr int64_t kTaskNanoseconds = 50'000;

  int num_threads_;
};

}  // namespace nearfield::cpu
