#include "algorithms/search/ball_query.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/scan_balls.h"
#include "backends/gpu/search/tile_select.h"
#include "backends/gpu/search/tree_select.h"

namespace nearfield::gpu {
namespace {

/// Up to here a cloud is not sorted: testing all pairs takes less time than the sort's launches.
constexpr int32_t kSmallCloud = 512;

/// More would cost more in occupancy than they save in passes.
constexpr int kMostSlots = 32;

/// Calls `launch(slots, later, columns)` for each pass, with at least `kSlots` slots.
template <int kSlots, class Launch>
void in_passes(int64_t k, Launch launch) {
  if constexpr (kSlots < kMostSlots) {
    if (k > kSlots) return in_passes<2 * kSlots>(k, launch);
  }
  constexpr std::integral_constant<int, kSlots> kCount;
  for (int32_t first = 0; first < k; first += kSlots) {
    const Columns columns{first, static_cast<int32_t>(smaller<int64_t>(k - first, kSlots))};
    if (first == 0) {
      launch(kCount, std::false_type{}, columns);
    } else if constexpr (kSlots == kMostSlots) {
      launch(kCount, std::true_type{}, columns);
    }
  }
}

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
  const auto buffers = fits ? nullptr : exec.scratch<Pair<T>>(at_once * long_row_room(k));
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
  const Tree<T> tree =
      build_tree(exec, problem, args.tree, small ? TreeOrder::given : TreeOrder::curve);
  // Queries that lie far apart among the points share no leaves, and few should still fill the GPU.
  const int64_t num_queries = problem.queries.size;
  const int64_t sharing = small ? kWarpSize : 256 * num_queries / larger(problem.points.size, 1);
  const int64_t filling = num_queries / (8 * exec.processors());
  const auto per_warp = static_cast<int>(clamped<int64_t>(smaller(sharing, filling), 1, kWarpSize));
  constexpr int kFewestSlots = kOrder == Sort::index ? 32 : 2 * sizeof(T);
  // Each pass walks again through what the earlier ones took, and needs many lanes to pay.
  if (rows.k > kMostSlots + (3 * per_warp * per_warp))
    return select_long_rows(exec, problem, tree.view, rows);
  // A tree that sees all coordinates leaves few points for each that is kept.
  const int64_t most_met =
      kOrder == Sort::distance && problem.points.dim <= 3 ? 256 * rows.k : kLargest<int32_t>;
  in_passes<kFewestSlots>(rows.k, [&](auto slots, auto later, Columns columns) {
    auto select = kernel<select_packets_kernel<T, kOrder, slots(), later(), false>>();
    if constexpr (requires { exec.has_fast_doubles(); }) {
      constexpr bool kFitsDouble = sizeof(T) == 4 && kOrder == Sort::distance;
      if (exec.has_fast_doubles())
        select = kernel<select_packets_kernel<T, kOrder, slots(), later(), kFitsDouble>>();
    }
    exec.launch("select_packets", select, query_blocks(problem, per_warp, kSelectWarps, most_met),
                problem, tree.view, rows, columns, per_warp);
  });
}

template <class T>
void select_in_tiles(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const auto points = transpose_in_blocks<kWarpSize>(exec, problem.points);
  const auto queries =
      problem.self ? points : transpose_in_blocks<kWarpSize>(exec, problem.queries);
  in_passes<4 * sizeof(T)>(args.k, [&](auto slots, auto later, Columns columns) {
    exec.launch("select_tiles", kernel<select_tiles_kernel<T, slots(), later()>>(),
                query_blocks(problem, kWarpSize, 1), problem, FixedRows<T>::of(args), columns,
                points.get(), queries.get());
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

struct WarpBalls {
  static constexpr TreeCosts kTreeCosts{
      .per_call = 500'000'000, .per_point = 400, .per_query = 2048};

  template <class T>
  static void scan(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                   ScanBudget budget) {
    const int64_t wanted_warps = int64_t{32} * exec.processors();
    const auto per_warp = static_cast<int>(
        clamped<int64_t>(ceil_div(problem.queries.size, wanted_warps), 1, kScanQueries));
    // The tree is built whether or not a row needs it, so only its cost per query counts.
    if (budget.points != ScanBudget::kUnlimited) budget.points = kTreeCosts.per_query;
    const bool plain = problem.metric == Metric::l2 && problem.points.dim == 3 &&
                       !problem.exclude_self && !problem.exclude_coincident;
    const auto scan = [&]<class Index>(Index) {
      return plain ? kernel<scan_balls_kernel<T, Index, true>>()
                   : kernel<scan_balls_kernel<T, Index, false>>();
    };
    exec.launch("scan_balls", rows.indices.wide ? scan(int64_t{}) : scan(int32_t{}),
                query_blocks(problem, per_warp, kScanWarps), problem, rows, budget, per_warp);
  }

  template <class T>
  static void select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
    reserve_for_tree(exec, args, problem);
    select_on_tree<Sort::index>(exec, args, problem);
  }
};

}  // namespace

void tuned_knn(const Context& ctx, const SelectArgs& args) {
  Executor exec(ctx);
  with_coordinate_type(args.points, [&]<class T>(T) {
    const auto problem = SearchProblem<T>::of(args);
    if (suits_tiles(problem) && args.k <= 16 * kMostSlots)
      return select_in_tiles(exec, args, problem);
    reserve_for_tree(exec, args, problem);
    select_on_tree<Sort::distance>(exec, args, problem);
  });
}

void tuned_ball_query(const Context& ctx, const SelectArgs& args) {
  ball_query_by<Executor, WarpBalls>(ctx, args);
}

}  // namespace nearfield::gpu
