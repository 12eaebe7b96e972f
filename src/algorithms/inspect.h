#pragma once

// The kernels that look for bad values in a tensor.

#include <cstdint>

#include "algorithms/index_array.h"
#include "algorithms/scratch.h"
#include "core/op_table.h"

namespace nearfield {

/// The first of `count` items for which `is_bad` holds, or else `count`. Waits.
template <class Exec, class Predicate>
int64_t find_first(Exec& exec, const char* name, int64_t count, const Predicate& is_bad) {
  const auto finding = exec.template scratch<int64_t>(1);
  int64_t* first_bad = finding.get();
  exec.for_each("presume_good", 1, [=] NF_HD(int64_t) { *first_bad = count; });
  find_extremes(exec, name, count, [=] NF_HD(int64_t i) {
    if (is_bad(i)) Exec::atomic_min(first_bad, i);
  });
  return exec.read(first_bad);
}

template <class T, class Exec>
void find_bad_real(Exec& exec, const TensorView& tensor, Rule rule, int64_t bound,
                   int64_t* first_bad) {
  const T* values = tensor.data<T>();
  const T limit = std::ldexp(T{1}, static_cast<int>(bound));
  find_extremes(exec, "find_bad_real", tensor.size(), [=] NF_HD(int64_t i) {
    const T value = values[i];
    bool good = is_finite(value) && (rule == Rule::finite || value > 0);
    if (rule == Rule::non_negative) good = value >= 0;
    if (rule == Rule::small) good = !is_finite(value) || absolute(value) < limit;
    if (!good) Exec::atomic_min(first_bad, i);
  });
}

template <class Exec>
void find_bad_split(Exec& exec, const TensorView& tensor, Rule rule, int64_t bound,
                    int64_t* first_bad) {
  const int64_t* splits = tensor.data<int64_t>();
  const int64_t closing = rule == Rule::splits ? tensor.size() - 1 : -1;
  find_extremes(exec, "find_bad_split", tensor.size(), [=] NF_HD(int64_t i) {
    const bool rises = i == 0 ? splits[i] == 0 : splits[i] >= splits[i - 1];
    const bool bounded = i == closing ? splits[i] == bound : splits[i] <= bound;
    if (!rises || !bounded) Exec::atomic_min(first_bad, i);
  });
}

template <class Exec>
void find_bad_index(Exec& exec, const TensorView& tensor, int64_t bound, int64_t* first_bad) {
  const IndexArray indices = IndexArray::of(tensor);
  find_extremes(exec, "find_bad_index", tensor.size(), [=] NF_HD(int64_t i) {
    if (indices.get(i) < -1 || indices.get(i) >= bound) Exec::atomic_min(first_bad, i);
  });
}

template <class Exec>
void find_violation(const Context& ctx, const TensorView& tensor, Rule rule, int64_t bound,
                    int64_t* first_bad) {
  Exec exec(ctx);
  if (tensor.dtype() == float32) {
    find_bad_real<float>(exec, tensor, rule, bound, first_bad);
  } else if (tensor.dtype() == float64) {
    find_bad_real<double>(exec, tensor, rule, bound, first_bad);
  } else if (rule == Rule::index) {
    find_bad_index(exec, tensor, bound, first_bad);
  } else {
    find_bad_split(exec, tensor, rule, bound, first_bad);
  }
}

template <class Exec>
void screen_splits(const Context& ctx, const TensorView& tensor, int64_t size, bool into_last,
                   const TensorView& out) {
  Exec exec(ctx);
  const int64_t* splits = tensor.data<int64_t>();
  const int64_t length = tensor.size();
  auto* screened = out.data<int64_t>();
  const auto finding = exec.template scratch<int64_t>(1);
  int64_t* first_bad = finding.get();
  exec.for_each("presume_good", 1, [=] NF_HD(int64_t) { *first_bad = length; });
  find_bad_split(exec, tensor, Rule::open_splits, size, first_bad);
  exec.for_each("screen_splits", length + 2, [=] NF_HD(int64_t i) {
    const int64_t kept = *first_bad < length ? 0 : splits[smaller(i, length - 1)];
    screened[i] = i < length + (into_last ? 1 : 0) ? kept : size;
  });
}

template <class Exec>
void inspect_indices(const Context& ctx, const TensorView& tensor, const TensorView& splits,
                     int64_t* first_bad, int64_t* largest) {
  const IndexArray indices = IndexArray::of(tensor);
  const int64_t* end_of_rows = splits.data<int64_t>() + splits.size() - 1;
  Exec exec(ctx);
  find_extremes(exec, "inspect_indices", tensor.size(), [=] NF_HD(int64_t i) {
    const int64_t index = indices.get(i);
    if (index < -1 || (index != -1 && i >= *end_of_rows)) Exec::atomic_min(first_bad, i);
    Exec::atomic_max(largest, index);
  });
}

}  // namespace nearfield
