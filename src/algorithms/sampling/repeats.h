#pragma once

// Once every position of a cloud is taken, all further picks coincide with earlier ones. This finds
// where that starts. It is rare, so the last pick is looked at first.

#include <cstdint>

#include "algorithms/sampling/problem.h"
#include "algorithms/strided_layout.h"

namespace nearfield {

template <class T>
struct FinishedPicks {
  SampleProblem<T> problem;
  SampleProblem<T>::Job job;
  int32_t count;

  NF_INLINE FinishedPicks(const SampleProblem<T>& problem, int64_t number)
      : problem(problem),
        job(problem.job(number)),
        count(first_where(0, job.m, [&](int32_t at) { return pick(at) < 0; })) {}

  [[nodiscard]] NF_INLINE int32_t pick(int32_t at) const {
    return static_cast<int32_t>(problem.out.get(job.first_slot + at));
  }

  [[nodiscard]] NF_INLINE bool coincide(int32_t a, int32_t b) const {
    return problem.distance(problem.points.site(pick(a) + job.index_base),
                            problem.points.site(pick(b) + job.index_base)) == 0;
  }

  NF_INLINE void replace_repeats() const {
    const int32_t first = first_where(1, count, [&](int32_t at) {
      int32_t earlier = 0;
      while (earlier < at && !coincide(earlier, at)) ++earlier;
      return earlier < at;
    });
    auto lowest = static_cast<int32_t>(job.cloud.begin);
    while (!is_finite(problem.points.site(lowest).x)) ++lowest;
    for (int32_t at = first; at < count; ++at) problem.write(job, at, lowest);
  }
};

template <class T, class Exec>
void repeat_first_as(Exec& exec, const SampleProblem<T>& problem) {
  constexpr int32_t kBlock = Exec::kSerialItems;
  const Divisor blocks(ceil_div(problem.row_size, kBlock));
  const auto memory = exec.template scratch<int64_t>(problem.num_jobs);
  int64_t* has_repeats = memory.get();
  exec.zero(has_repeats, problem.num_jobs * sizeof(int64_t));
  exec.for_each(
      "look_for_repeats", problem.num_jobs * blocks.value(),
      [=] NF_HD(int64_t number) {
        const auto begin = static_cast<int32_t>(blocks.split(number) * kBlock);
        const FinishedPicks<T> picks(problem, number);
        for (int32_t at = begin; at < smaller(begin + kBlock, picks.count - 1); ++at) {
          if (picks.coincide(at, picks.count - 1)) Exec::atomic_max(has_repeats + number, 1);
        }
      },
      5 * kBlock);
  exec.for_each("replace_repeats", problem.num_jobs, [=] NF_HD(int64_t number) {
    if (has_repeats[number] != 0) FinishedPicks<T>(problem, number).replace_repeats();
  });
}

template <class Exec>
void repeat_first(const Context& ctx, const SampleArgs& args, const TensorView& picks) {
  Exec exec(ctx);
  with_coordinate_type(
      args.points, [&]<class T>(T) { repeat_first_as(exec, SampleProblem<T>::of(args, picks)); });
}

}  // namespace nearfield
