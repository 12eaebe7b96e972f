#include "algorithms/search/pairs_within.h"

#include "backends/gpu/kernels.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kListWarps = 4;

/// A warp to a row. It counts if there are `counts`, and else fills the rows.
template <class T, int kDim>
NF_DEVICE void listed_rows_kernel(Block<kListWarps * kWarpSize> block,
                                  const SearchProblem<T>& problem, const ListedPairs<T>& list,
                                  const Rows<T>& rows, int64_t* counts) {
  const int64_t query = (int64_t{block.x} * kListWarps) + warp_id();
  if (query >= problem.queries.size) return;
  const ListedRow<T, kDim> row(problem, list, static_cast<int32_t>(query));
  const Range slots = list.slots(query);
  Range left = counts != nullptr ? Range{} : rows.slots(query);
  for (int64_t first = slots.begin; first < slots.end; first += kWarpSize) {
    const int64_t at = first + lane_id();
    T distance = 0;
    const bool kept = at < slots.end && row.keeps(at, distance);
    const unsigned lanes = ballot(kept);
    const int64_t to = left.begin + count_ones(lanes & lower_lanes());
    if (kept && to < left.end) row.copy(at, distance, rows, to);
    left.begin += count_ones(lanes);
  }
  if (counts != nullptr && lane_id() == 0) counts[query] = left.begin;
}

template <int kDim>
struct WarpListedRows : ListedRows<kDim> {
  template <class T>
  static void count(Executor& exec, const SearchProblem<T>& problem, const ListedPairs<T>& list,
                    int64_t* counts) {
    fill(exec, problem, list, {}, counts);
  }

  template <class T>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const ListedPairs<T>& list,
                   const Rows<T>& rows, int64_t* counts = nullptr) {
    const auto steps = static_cast<double>(kListWarps * ListedRows<kDim>::cost(problem, list));
    exec.launch("listed_rows", kernel<listed_rows_kernel<T, kDim>>(),
                {blocks_for(problem.queries.size, kListWarps), kListWarps * kWarpSize, 0, steps},
                problem, list, rows, counts);
  }
};

}  // namespace

Neighbors tuned_pairs_within(const Context& ctx, const PairVectorsArgs& pairs,
                             const RadiusSearchOptions& options) {
  // Rows of a pair or two would leave most lanes idle.
  if (pairs.indices.size() < 4 * pairs.queries.size) {
    return portable_table().pairs_within(ctx, pairs, options);
  }
  return pairs_within_by<Executor, WarpListedRows>(ctx, pairs, options);
}

}  // namespace nearfield::gpu
