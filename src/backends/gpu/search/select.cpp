#include "algorithms/search/ball_query.h"
#include "algorithms/search/radius_search.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/grid_balls.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/scan_balls.h"
#include "backends/gpu/search/sieve_balls.h"
#include "backends/gpu/search/tree_select.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

template <class T>
void select_long_rows(Executor& exec, const SearchProblem<T>& problem, const TreeView<T>& tree,
                      const FixedRows<T>& rows) {
  const int64_t k = clamped<int64_t>(problem.points.largest_cloud(), 1, rows.k);
  const int64_t bytes = long_row_room(k) * sizeof(Pair<T>);
  const bool fits = bytes <= 32 << 10;
  const int64_t resident = int64_t{32} * exec.processors();
  LaunchShape shape = query_blocks(problem, 1, 1);
  shape.shared_bytes = fits ? static_cast<int>(bytes) : 0;
  const int64_t at_once = fits ? shape.blocks.x : smaller<int64_t>(shape.blocks.x, resident);
  const auto buffers = fits ? nullptr : exec.scratch<Packed<Pair<T>>>(at_once * long_row_room(k));
  for (int64_t first = 0; first < problem.queries.size; first += at_once) {
    shape.blocks = static_cast<unsigned>(smaller(problem.queries.size - first, at_once));
    exec.launch("select_long_rows", kernel<select_long_rows_kernel<T>>(), shape, problem, tree,
                rows, first, k, buffers.get());
  }
}

template <Sort kOrder, class T, class Exec>
void select_on_tree(Exec& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const auto rows = FixedRows<T>::of(args);
  const bool small =
      args.tree == nullptr && problem.points.largest_cloud() <= kSmallCloud && rows.k <= kMostSlots;
  const Tree<T> tree = build_tree(exec, problem, args.tree,
                                  small ? TreeOrder::given : TreeOrder::curve, InKdBlocks{});
  const PacketPlan<T> plan(exec, problem, tree, small, kOrder == Sort::distance);
  const int per_warp = plan.packets.size;
  constexpr int kFewestSlots = kOrder == Sort::index ? 32 : 1;
  // Each pass walks again through what the earlier ones took, and needs many lanes to pay.
  if (rows.k > kMostSlots + (3 * per_warp * per_warp))
    return select_long_rows(exec, problem, tree.view, rows);
  // Few points are met for each that is kept.
  const int64_t most_met = kOrder == Sort::distance ? 256 * rows.k : kLargest<int32_t>;
  in_passes<kFewestSlots>(rows.k, [&](auto slots, auto later, Columns columns) {
    auto select = kernel<select_packets_kernel<T, kOrder, slots(), later(), false>>();
    if constexpr (requires { exec.has_fast_doubles(); }) {
      constexpr bool kFitsDouble = sizeof(T) == 4 && kOrder == Sort::distance;
      if (exec.has_fast_doubles())
        select = kernel<select_packets_kernel<T, kOrder, slots(), later(), kFitsDouble>>();
    }
    exec.launch("select_packets", select, query_blocks(problem, per_warp, kSelectWarps, most_met),
                problem, tree.view, rows, columns, plan.packets);
  });
}

/// One request for all that building a tree takes: keys three times, the order twice, sites and
/// boxes.
template <class T>
void reserve_for_tree(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const int64_t sites = int64_t{args.tree == nullptr ? problem.points.size : 0} +
                        (problem.self ? 0 : problem.queries.size);
  if (sites < (4 << 20)) exec.reserve((sites * int64_t{(5 * sizeof(T)) + 36}) + (64 << 10));
}

constexpr TreeCosts kTreeCosts{.per_call = 500'000'000, .per_point = 400, .per_query = 2048};
constexpr TreeCosts kGridCosts{.per_call = 100'000'000, .per_point = 400, .per_query = 2048};
/// Those of the grid, in the time that the sieve takes for a point.
constexpr TreeCosts kSieveCosts{.per_call = 1'200'000'000, .per_point = 400, .per_query = 24576};

template <class T>
void scan_by_warps(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   ScanBudget budget) {
  const int64_t wanted_warps = int64_t{32} * exec.processors();
  const auto per_warp = static_cast<int>(
      clamped<int64_t>(ceil_div(problem.queries.size, wanted_warps), 1, kScanQueries));
  const bool plain = problem.metric == Metric::l2 && problem.points.dim == 3 &&
                     !problem.exclude_self && !problem.exclude_coincident;
  const auto scan = [&]<class Index>(Index) {
    return plain ? kernel<scan_balls_kernel<T, Index, true>>()
                 : kernel<scan_balls_kernel<T, Index, false>>();
  };
  exec.launch("scan_balls", rows.indices.wide ? scan(int64_t{}) : scan(int32_t{}),
              query_blocks(problem, per_warp, kScanWarps), problem, rows, budget, per_warp);
}

/// A ball may hold much of its cloud, and only the tree can then leave out the far side of a cell.
/// So the grid is for searches whose pairs could all be tested in some milliseconds.
template <class T>
bool suits_grid_balls(const Executor& exec, const SelectArgs& args,
                      const SearchProblem<T>& problem) {
  const int64_t pairs = int64_t{problem.queries.size} * problem.points.largest_cloud();
  return !problem.is_wide() && suits_grid(args) && args.k <= kLongestGridBall &&
         pairs <= (int64_t{1} << 27) * exec.processors();
}

template <class T>
void select_balls(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const auto rows = FixedRows<T>::of(args);
  if (Slabs<T>::suit(problem) && scan_budget(problem, kSieveCosts).points == ScanBudget::kUnlimited)
    return sieve_balls(exec, problem, rows);
  const bool on_grid = suits_grid_balls(exec, args, problem);
  const TreeCosts costs = on_grid ? kGridCosts : kTreeCosts;
  if (scan_budget(problem, costs).points == ScanBudget::kUnlimited) {
    return scan_by_warps(exec, problem, rows, {ScanBudget::kUnlimited});
  }
  // An index is built whether or not a row needs it, so only its cost per query counts.
  scan_by_warps(exec, problem, rows, {costs.per_query});
  if (on_grid) {
    SearchProblem<T> without_queries = problem;
    without_queries.self = true;
    LaunchShape shape = query_blocks(problem, 1, kBallWarps);
    shape.shared_bytes =
        kBallWarps * GridBall<T>::room(args.k) * int{sizeof(typename GridBall<T>::Hit)};
    exec.launch("grid_balls", kernel<grid_balls_kernel<T>>(), shape, problem,
                build_grid_quickly(exec, without_queries).view, rows);
    return;
  }
  if (problem.is_wide()) {
    wide_select(exec.context(), args);
  } else {
    reserve_for_tree(exec, args, problem);
    select_on_tree<Sort::index>(exec, args, problem);
  }
  pad_balls(exec, problem, rows);
}

}  // namespace

void tuned_knn(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    if (problem.is_wide()) return wide_select(ctx, args);
    reserve_for_tree(exec, args, problem);
    select_on_tree<Sort::distance>(exec, args, problem);
  });
}

void tuned_ball_query(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { select_balls(exec, args, SearchProblem<T>::of(args)); });
}

}  // namespace nearfield::gpu
