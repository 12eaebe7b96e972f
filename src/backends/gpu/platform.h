#pragma once

// The one place where the kernels of this folder learn which compiler they are under. Both sides
// define the same names: the operations of a thread, `Executor`, `ShortSortExecutor` and `Mailbox`.

#ifdef __CUDACC__
#include "backends/cuda/lanes.cuh"
#include "backends/cuda/mailbox.cuh"
#include "backends/cuda/short_sort.cuh"
#else
#include "backends/sycl/executor.h"
#include "backends/sycl/lanes.h"
#include "backends/sycl/mailbox.h"
#endif
