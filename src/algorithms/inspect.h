#pragma once

// The kernels that look for bad values in a tensor.

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/portable.h"
#include "core/op_table.h"

namespace nearfield {

template <class T, class Exec>
void find_bad_real(Exec& exec, const TensorView& tensor, bool positive, int64_t* first_bad) {
  const T* values = tensor.data<T>();
  exec.for_each("find_bad_real", tensor.size(), [=] NF_HD(int64_t i) {
    const bool good = positive ? values[i] > 0 && is_finite(values[i]) : values[i] >= 0;
    if (!good) Exec::atomic_min(first_bad, i);
  });
}

template <class Exec>
void find_violation(const Context& ctx, const TensorView& tensor, Rule rule, int64_t bound,
                    int64_t* first_bad) {
  Exec exec(ctx);
  if (tensor.dtype() == float32) {
    find_bad_real<float>(exec, tensor, rule == Rule::positive, first_bad);
  } else if (tensor.dtype() == float64) {
    find_bad_real<double>(exec, tensor, rule == Rule::positive, first_bad);
  } else {
    const int64_t* splits = tensor.data<int64_t>();
    const int64_t closing = rule == Rule::splits ? tensor.size() - 1 : -1;
    exec.for_each("find_bad_split", tensor.size(), [=] NF_HD(int64_t i) {
      const bool rises = i == 0 ? splits[i] == 0 : splits[i] >= splits[i - 1];
      const bool bounded = i == closing ? splits[i] == bound : splits[i] <= bound;
      if (!rises || !bounded) Exec::atomic_min(first_bad, i);
    });
  }
}

template <class Exec>
void inspect_indices(const Context& ctx, const TensorView& tensor, const TensorView& splits,
                     int64_t* first_bad, int64_t* largest) {
  const IndexArray indices = IndexArray::of(tensor);
  const int64_t* end_of_rows = splits.data<int64_t>() + splits.size() - 1;
  Exec(ctx).for_each("inspect_indices", tensor.size(), [=] NF_HD(int64_t i) {
    const int64_t index = indices.get(i);
    if (index < -1 || (index != -1 && i >= *end_of_rows)) Exec::atomic_min(first_bad, i);
    Exec::atomic_max(largest, index);
  });
}

}  // namespace nearfield
