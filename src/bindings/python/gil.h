#pragma once

// Python ends a daemon thread that asks for the GIL during exit by unwinding its stack. In a
// destructor that would abort the process, so these put the thread to sleep for good instead.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>

namespace nearfield::python {

template <class Work>
auto or_sleep_at_exit(Work work) {
  try {
    return work();
  } catch (...) {
    // That unwinding has no exception object, so no reference may be bound to one.
    if (std::current_exception()) throw;
    while (true) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    or_sleep_at_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

/// On any thread. Python code in `work` may let the GIL go and ask for it again.
template <class Work>
auto with_gil(Work work) {
  struct Held {
    PyGILState_STATE state = or_sleep_at_exit(PyGILState_Ensure);

    Held() = default;
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() { PyGILState_Release(state); }
  } const held;
  return or_sleep_at_exit(work);
}

}  // namespace nearfield::python
