#pragma once

#include <cstdint>

#include "algorithms/search/grid.h"
#include "algorithms/search/portable_rows.h"
#include "algorithms/search/problem.h"
#include "algorithms/search/size_estimate.h"
#include "algorithms/search/tree.h"
#include "algorithms/wide/build.h"
#include "core/backend.h"

namespace nearfield {

/// For one radius the grid is about three times as fast as the tree. With enough queries, that pays
/// for building it although there is a tree already.
inline bool suits_grid(const SearchArgs& args) {
  const int64_t num_queries = args.queries ? args.queries->size : args.points.size;
  return !args.radii && (args.tree == nullptr || num_queries >= args.points.size / 16);
}

/// Turns the counts into splits, which may end past any capacity.
template <class Exec>
void lay_out_rows(Exec& exec, const Neighbors& found, std::optional<int64_t> max_neighbors) {
  const int64_t* counts = found.counts.data<int64_t>();
  auto* splits = found.splits.data<int64_t>();
  if (max_neighbors) {
    const int64_t cap = *max_neighbors;
    exec.for_each("cap_rows", found.counts.size(),
                  [=] NF_HD(int64_t row) { splits[row] = smaller(counts[row], cap); });
  }
  exec.prefix_sums(max_neighbors ? splits : counts, splits, found.counts.size());
}

/// Cuts the splits at the length of the result, and pads what they leave over.
template <class T, class Exec>
void fit_to_capacity(Exec& exec, const Neighbors& found) {
  const int64_t capacity = found.indices.size();
  const int64_t num_rows = found.counts.size();
  auto* splits = found.splits.data<int64_t>();
  auto* overflow = found.overflow.data<int64_t>();
  exec.for_each("clip_splits", num_rows + 1, [=] NF_HD(int64_t row) {
    if (row == num_rows) *overflow = larger<int64_t>(splits[row] - capacity, 0);
    splits[row] = smaller(splits[row], capacity);
  });
  if (found.shifts && capacity > 0) exec.zero(found.shifts->data(), found.shifts->nbytes());
  const IndexArray indices = IndexArray::of(found.indices);
  T* distances = data_or_null<T>(found.distances);
  exec.for_each("pad_pairs", capacity, [=] NF_HD(int64_t at) {
    if (at < splits[num_rows]) return;
    indices.set(at, -1);
    if (distances != nullptr) distances[at] = kInfinity<T>;
  });
}

/// The caller's buffer, if there are any.
inline Tensor result_part(const Context& ctx, const RadiusSearchArgs& args,
                          TensorView NeighborBuffers::* buffer, Shape shape, DType dtype) {
  return args.out != nullptr ? Tensor(args.out->*buffer, nullptr)
                             : ctx.empty(std::move(shape), dtype);
}

/// Gives the counts, and room for the splits and the overflow.
template <class Kernels, class T, class View, class Exec>
Neighbors count_pairs(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem,
                      const View& index) {
  const Context& ctx = exec.context();
  const int64_t num_rows = problem.queries.size;
  Neighbors found;
  found.counts = result_part(ctx, args, &NeighborBuffers::counts, {num_rows}, int64);
  Kernels::count(exec, problem, index, found.counts.data<int64_t>());
  found.splits = result_part(ctx, args, &NeighborBuffers::splits, {num_rows + 1}, int64);
  found.overflow = result_part(ctx, args, &NeighborBuffers::overflow, {}, int64);
  return found;
}

/// Completes a result whose rows are laid out.
template <class Kernels, class T, class View, class Exec>
Neighbors fill_pairs(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem,
                     const View& index, Neighbors found, int64_t num_pairs) {
  const Context& ctx = exec.context();
  const RadiusSearchOptions& options = *args.options;
  found.indices =
      result_part(ctx, args, &NeighborBuffers::indices, {num_pairs}, options.index_dtype);
  if (args.out != nullptr && args.out->distances) {
    found.distances = Tensor(*args.out->distances, nullptr);
  } else if (options.return_distances) {
    found.distances = ctx.empty({num_pairs}, kFloatDType<T>);
  }
  if (args.out != nullptr && args.out->shifts) {
    found.shifts = Tensor(*args.out->shifts, nullptr);
  } else if (args.box) {
    found.shifts = ctx.empty({num_pairs, problem.points.dim}, int32);
  }
  if (options.capacity) fit_to_capacity<T>(exec, found);
  if (num_pairs == 0) return found;

  const Rows<T> rows{
      .counts = found.counts.data<int64_t>(),
      .splits = found.splits.data<int64_t>(),
      .indices = IndexArray::of(found.indices),
      .distances = data_or_null<T>(found.distances),
      .shifts = data_or_null<int32_t>(found.shifts),
      .max_neighbors = options.max_neighbors.value_or(kLargest<int64_t>),
      .sort = options.sort,
      .may_cut = options.max_neighbors || options.capacity,
      .take_root = options.return_distances && options.metric == Metric::l2 && !options.squared,
      .local_indices = args.local_indices};
  Kernels::fill(exec, problem, index, rows);
  return found;
}

/// Lays out the rows, and returns the length of the result.
template <class Kernels, class Exec>
int64_t size_result(Exec& exec, const RadiusSearchOptions& options, const Neighbors& found,
                    bool may_take_long) {
  if constexpr (requires { &Kernels::lay_out_and_read; }) {
    if (!options.capacity && !may_take_long)
      return Kernels::lay_out_and_read(exec, found, options.max_neighbors);
  }
  lay_out_rows(exec, found, options.max_neighbors);
  if (options.capacity) return *options.capacity;
  exec.zero(found.overflow.data(), found.overflow.nbytes());
  if (may_take_long) wait_unless_interrupted(exec.context());
  return exec.read(found.splits.data<int64_t>() + found.counts.size());
}

/// Counts, lays out and fills the rows, with the passes of `Kernels` over a built index. `pairs` is
/// like AllPairs.
template <class Kernels, class T, class View, class Exec, class Pairs>
Neighbors search_rows(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem,
                      const View& index, const Pairs& pairs) {
  const bool may_take_long = refuse_huge_result(exec, args, pairs, Kernels::quickly_counted(exec));
  Neighbors found = count_pairs<Kernels>(exec, args, problem, index);
  const int64_t num_pairs = size_result<Kernels>(exec, *args.options, found, may_take_long);
  return fill_pairs<Kernels>(exec, args, problem, index, std::move(found), num_pairs);
}

template <class Kernels, class T, class View, class Exec>
Neighbors search_rows(Exec& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem,
                      const View& index) {
  return search_rows<Kernels>(exec, args, problem, index, AllPairs<T>{problem});
}

template <class Exec>
Neighbors portable_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  Exec exec(ctx);
  const auto search = [&]<class T>(const SearchProblem<T>& problem) {
    if (problem.is_wide()) {
      return search_rows<PortableRows>(exec, args, problem,
                                       build_wide_tree(exec, problem, args.tree).view);
    }
    if (suits_grid(args)) {
      return search_rows<PortableRows>(exec, args, problem, build_grid(exec, problem).view);
    }
    return search_rows<PortableRows>(exec, args, problem,
                                     build_tree(exec, problem, args.tree).view);
  };
  if (args.points.points.dtype() == float32) return search(SearchProblem<float>::of(args));
  return search(SearchProblem<double>::of(args));
}

}  // namespace nearfield
