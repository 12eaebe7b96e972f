#include "algorithms/search/radius_search.h"

#include "backends/gpu/kernels.h"
#include "backends/gpu/search/cut_rows.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/sort_rows.h"
#include "backends/gpu/search/sweep.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

template <class View>
constexpr bool kIsGrid = requires(View view) { view.hash; };

template <Metric kMetric, bool kPlain, class T, class View, class Pass>
void launch_sweep(Executor& exec, const SearchProblem<T>& problem, const View& index,
                  const Pass& pass) {
  using Match = Matcher<T, kMetric, kPlain>;
  // More queries share a load of candidates, but there have to be enough warps to even out rows.
  const int64_t wanted_warps = int64_t{128} * exec.processors();
  const auto per_warp = static_cast<int>(clamped<int64_t>(
      problem.queries.size / wanted_warps, 4, kIsGrid<View> ? kWarpSize : kTreeQueries));
  const Match match{distance_limit(kMetric, problem.radius), problem.exclude_coincident};
  exec.launch("sweep", kernel<sweep_kernel<T, View, Match, Pass>>(),
              query_blocks(problem, per_warp, kSweepWarps), problem, index, pass, match, per_warp);
}

template <class T, class View, class Pass>
void sweep(Executor& exec, const SearchProblem<T>& problem, const View& index, const Pass& pass) {
  if (problem.metric == Metric::l1) {
    launch_sweep<Metric::l1, false>(exec, problem, index, pass);
  } else if (problem.metric == Metric::linf) {
    launch_sweep<Metric::linf, false>(exec, problem, index, pass);
  } else if (problem.is_plain()) {
    launch_sweep<Metric::l2, kIsGrid<View>>(exec, problem, index, pass);
  } else {
    launch_sweep<Metric::l2, false>(exec, problem, index, pass);
  }
}

struct WarpRows {
  static double quickly_counted(const Executor& exec) { return 0x1p33 * exec.processors(); }

  template <class T, class View>
  static void count(Executor& exec, const SearchProblem<T>& problem, const View& index,
                    int64_t* counts) {
    sweep(exec, problem, index, CountPass<T>{counts});
  }

  template <class T, class View>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const View& index,
                   const Rows<T>& rows) {
    const int64_t num_rows = problem.queries.size;
    sweep(exec, problem, index, FillPass<T>{rows});
    if (rows.may_cut) {
      exec.launch("cut_rows", kernel<cut_rows_kernel<T, View>>(),
                  query_blocks(problem, kCutQueriesPerWarp, kCutWarps), problem, index, rows);
    }
    if (rows.sort == Sort::none) return;
    exec.launch("sort_short_rows", kernel<sort_short_rows_kernel<T>>(),
                {blocks_for(num_rows, kSortThreads / kWarpSize), kSortThreads}, problem, rows);
    const auto longest = smaller<int64_t>(rows.max_neighbors, problem.points.size);
    if (longest <= kShortRow) return;
    const auto spread = static_cast<unsigned>(smaller<int64_t>(num_rows, 8192));
    exec.launch("sort_long_rows", kernel<sort_long_rows_kernel<T>>(),
                {larger(blocks_for(num_rows, kSortThreads), spread), kSortThreads, 0,
                 kSortThreads * static_cast<double>(longest)},
                problem, rows);
  }
};

template <class T>
Neighbors search(const Context& ctx, const RadiusSearchArgs& args) {
  Executor exec(ctx);
  const auto problem = SearchProblem<T>::of(args);
  if (!suits_grid(args)) {
    return search_rows<WarpRows>(exec, args, problem, build_tree(exec, problem, args.tree).view);
  }

  // The sites, and the keys, order and table with their second copies.
  const int64_t num_sites =
      int64_t{problem.points.size} + (problem.self ? 0 : problem.queries.size);
  exec.reserve((num_sites * int64_t{sizeof(Site<T>) + 28}) + (32 << 10));
  std::optional<Grid<T>> grid;
  if constexpr (kBlocksCanWait) grid = build_small_grid(exec, problem);
  if (!grid) grid.emplace(build_grid(exec, problem));
  return search_rows<WarpRows>(exec, args, problem, grid->view);
}

}  // namespace

Neighbors tuned_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  if (args.points.points.shape(-1) > 3) return portable_table().radius_search(ctx, args);
  return args.points.points.dtype() == float32 ? search<float>(ctx, args)
                                               : search<double>(ctx, args);
}

}  // namespace nearfield::gpu
