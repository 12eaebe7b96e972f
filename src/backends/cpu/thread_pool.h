#pragma once

#include <cstdint>

#include "nearfield/context.h"

namespace nearfield::cpu {

/// A borrowed `void(int64_t task, int worker)`.
class TaskRef {
 public:
  template <class Task>
  explicit TaskRef(const Task& task)
      : task_(&task), call_([](const void* self, int64_t number, int worker) {
          (*static_cast<const Task*>(self))(number, worker);
        }) {}

  void operator()(int64_t number, int worker) const { call_(task_, number, worker); }

 private:
  const void* task_;
  void (*call_)(const void*, int64_t, int);
};

/// Runs the tasks 0 ... num_tasks - 1 on up to `num_threads` threads, the calling one included,
/// with subnormals kept and rounding to nearest. `worker` is below `num_threads`, and no two tasks
/// have the same one at a time. Rethrows the first exception, which may be that of the caller's
/// InterruptionScope. Any thread may call this, and so may the child of a fork. The threads are
/// those of `team`, if there is one and it accepts.
void run_tasks(int num_threads, int64_t num_tasks, TaskRef task, const ThreadTeam& team);

}  // namespace nearfield::cpu
