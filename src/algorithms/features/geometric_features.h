#pragma once

// A search leaves the moments of each neighbourhood, and a second pass turns them into features.

#include <cstdint>

#include "algorithms/features/moments.h"
#include "algorithms/features/shapes.h"
#include "algorithms/search/radius_search.h"
#include "core/backend.h"

namespace nearfield {

template <class T, class View, class Exec>
void moments_in_radius(Exec& exec, const SearchProblem<T>& problem, const View& index,
                       Moments<T>* moments) {
  exec.for_each(
      "moments_in_radius", problem.queries.size,
      [=] NF_HD(int64_t slot) {
        allow_interruption();
        const Site<T> query = index.queries[slot];
        const Probe<T> probe = problem.probe(query);
        MomentSum<T> sum;
        T farthest = 0;
        index.walk(slot, probe, {.begin = probe.begin, .end = probe.cutoff.end},
                   [&](const Site<T>& point) {
                     T distance;
                     if (!problem.matches(probe, point, distance)) return;
                     sum.add(point.x - query.x, point.y - query.y, point.z - query.z);
                     farthest = larger(farthest, distance);
                   });
        moments[query.index] = sum.finish(farthest);
      },
      1000);
}

/// Some consecutive queries, as a set of their own with the same clouds.
template <class T, class Exec>
CloudsArgs queries_among(Exec& exec, const Clouds<T>& queries, Range part) {
  const Context& ctx = exec.context();
  const TensorView rows(queries.row(part.begin), {part.size(), 3}, {}, kFloatDType<T>,
                        ctx.device());
  CloudsArgs args{.points = Tensor(rows, nullptr),
                  .size = part.size(),
                  .num_clouds = queries.num_clouds,
                  .splits = {}};
  if (queries.num_clouds == 1) return args;
  const Tensor made = ctx.empty({queries.num_clouds + 1}, int64);
  auto* splits = made.data<int64_t>();
  exec.for_each("splits_among", queries.num_clouds + 1, [=] NF_HD(int64_t at) {
    const int64_t split = at == 0 ? 0 : queries.range_of(at - 1).end;
    splits[at] = clamped(split, part.begin, part.end) - part.begin;
  });
  args.splits = made;
  return args;
}

/// Selecting needs a place for the k best so far. The device's own kNN has the fastest, so it runs
/// here on as many queries at a time as a buffer of fixed size has rows for.
template <class T, class Exec>
void moments_of_nearest(Exec& exec, const FeatureArgs& args, const SearchProblem<T>& problem,
                        Moments<T>* moments) {
  constexpr int64_t kBufferedPairs = 1 << 24;
  const Context& ctx = exec.context();
  const OpTable& ops = ops_for(ctx);
  const int64_t k = args.k;
  const int64_t num_queries = problem.queries.size;
  const auto step = clamped<int64_t>(kBufferedPairs / k, 1, num_queries);

  SelectArgs search;
  static_cast<SearchArgs&>(search) = static_cast<const SearchArgs&>(args);
  search.local_indices = false;
  search.k = k;
  search.indices = ctx.empty({step, k}, int32);
  TreeMemory tree;
  if (step < num_queries && args.tree == nullptr) {
    tree = ops.build_index(ctx, args.points);
    search.tree = &tree;
  }

  const int32_t* rows = search.indices.data<int32_t>();
  for (int64_t first = 0; first < num_queries; first += step) {
    const Range part{.begin = first, .end = smaller(first + step, num_queries)};
    if (step < num_queries) search.queries = queries_among(exec, problem.queries, part);
    ops.knn(ctx, search);
    exec.for_each(
        "moments_of_rows", part.size(),
        [=] NF_HD(int64_t i) {
          const int32_t* row = rows + (i * k);
          const auto size = first_where<int64_t>(0, k, [row](int64_t at) { return row[at] < 0; });
          const Site<T> query = problem.queries.site(static_cast<int32_t>(first + i));
          moments[first + i] = moments_of_row(problem.points.coordinates, query, row, size);
        },
        3 * k);
  }
}

template <class T, class Exec>
void portable_features_of(Exec& exec, const FeatureArgs& args) {
  const auto problem = SearchProblem<T>::of(args);
  const auto moments = exec.template scratch<Moments<T>>(problem.queries.size);
  if (args.k > 0) {
    moments_of_nearest(exec, args, problem, moments.get());
  } else if (suits_grid(args)) {
    moments_in_radius(exec, problem, build_grid(exec, problem).view, moments.get());
  } else {
    moments_in_radius(exec, problem, build_tree(exec, problem, args.tree).view, moments.get());
  }
  const Shapes<T> shapes(args, moments.get());
  exec.for_each(
      "describe_shapes", problem.queries.size,
      [=] NF_HD(int64_t query) { shapes.template describe<1>(query); }, 300);
}

template <class Exec>
void portable_geometric_features(const Context& ctx, const FeatureArgs& args) {
  Exec exec(ctx);
  args.points.points.dtype() == float32 ? portable_features_of<float>(exec, args)
                                        : portable_features_of<double>(exec, args);
}

}  // namespace nearfield
