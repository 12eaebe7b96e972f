#include "backends/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/float_mode.h"
#include "core/interruption.h"

namespace nearfield::cpu {
namespace {

/// One call's tasks. It lives on the caller's stack.
struct Job {
  TaskRef task;
  int64_t num_tasks;
  int num_threads;
  std::atomic<int64_t> next{0};
  int joined = 1;               // guarded by the pool's mutex
  std::atomic<int> helping{0};  // changed under the pool's mutex
  std::atomic_flag failed{};
  std::exception_ptr error{};

  void work(int worker) noexcept {
    [[maybe_unused]] const DefaultFloatMode mode;
    attempt([&] {
      for (int64_t number = next++; number < num_tasks; number = next++) {
        InterruptionScope::poll();
        task(number, worker);
      }
    });
  }

  /// As `work`, on one of the pool's threads, which gives up a long task once the job has failed.
  void help(int worker) noexcept {
    const InterruptionScope scope(
        [](const void* job) {
          if (static_cast<const Job*>(job)->failed.test()) throw std::exception();
        },
        this);
    work(worker);
  }

  /// The first exception fails the job.
  template <class Step>
  void attempt(Step step) noexcept {
    try {
      step();
    } catch (...) {
      next = num_tasks;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  }
};

/// An op is several jobs in quick succession, and waking a thread takes longer than a small one.
template <class Done>
void spin_briefly(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

/// Threads that help whichever callers have tasks left. It is never destroyed.
class Pool {
 public:
  void run(Job& job) {
    std::unique_lock lock(mutex_);
    grow(job.num_threads - 1);
    open_.push_back(&job);
    ++posted_;
    lock.unlock();
    for (int helper = 1; helper < job.num_threads; ++helper) wanted_.notify_one();

    job.work(0);
    lock.lock();
    std::erase(open_, &job);
    lock.unlock();
    spin_briefly([&] { return job.helping == 0; });
    lock.lock();
    constexpr std::chrono::milliseconds kInterval(InterruptionScope::kIntervalMilliseconds);
    while (!finished_.wait_for(lock, kInterval, [&] { return job.helping == 0; })) {
      lock.unlock();
      if (!job.failed.test()) job.attempt(InterruptionScope::poll);
      lock.lock();
    }
  }

 private:
  void grow(int num_helpers) {
    try {
      for (; num_helpers_ < num_helpers; ++num_helpers_) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {
      return;  // The threads that exist get the same result.
    }
  }

  [[noreturn]] void help() {
    std::unique_lock lock(mutex_);
    while (true) {
      wanted_.wait(lock, [&] { return !open_.empty(); });
      Job& job = *open_.front();
      const int worker = job.joined++;
      if (job.joined == job.num_threads) std::erase(open_, &job);
      ++job.helping;
      lock.unlock();
      job.help(worker);
      lock.lock();
      std::erase(open_, &job);
      if (--job.helping == 0) finished_.notify_all();
      if (!open_.empty()) continue;
      const uint64_t seen = posted_;
      lock.unlock();
      spin_briefly([&] { return posted_ != seen; });
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable finished_;
  std::vector<Job*> open_;
  std::atomic<uint64_t> posted_{0};
  int num_helpers_ = 0;
};

Pool& pool() {
  static Pool* current = [] {
    // A child has none of the threads, and its copy of the mutex may be locked: it starts afresh.
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
    return new Pool;
  }();
  return *current;
}

// Made while the library loads, so that no fork can catch another thread making it.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const bool kPoolExists = []() noexcept {
  pool();
  return true;
}();

bool run_on_team(Job& job, const ThreadTeam& team) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> joined{1};
  return team(job.num_threads, [&] {
    if (std::this_thread::get_id() != caller) {
      ++job.helping;
      if (const int worker = joined++; worker < job.num_threads) job.help(worker);
      --job.helping;
      return;
    }
    job.work(0);
    // The team's own wait for the others could not be interrupted.
    while (job.helping > 0) {
      if (!job.failed.test()) job.attempt(InterruptionScope::poll);
      std::this_thread::yield();
    }
  });
}

}  // namespace

void run_tasks(int num_threads, int64_t num_tasks, TaskRef task, const ThreadTeam& team) {
  Job job{.task = task,
          .num_tasks = num_tasks,
          .num_threads = static_cast<int>(std::min<int64_t>(num_threads, num_tasks))};
  if (job.num_threads > 1) {
    if (!team || !run_on_team(job, team)) pool().run(job);
  } else {
    job.work(0);
  }
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace nearfield::cpu
