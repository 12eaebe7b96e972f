#include "algorithms/search/ball_query.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/search/scan_balls.cuh"
#include "backends/cuda/search/tile_select.cuh"
#include "backends/cuda/search/tree_select.cuh"

namespace nearfield::gpu {
namespace {

/// Up to here a cloud is not sorted: testing all pairs takes less time than the sort's launches.
constexpr int32_t kSmallCloud = 512;

/// More would cost more in occupancy than they save in passes.
constexpr int kMostSlots = 32;

/// The A100, H100 and B200. Asking for the ratio of the two speeds would take far longer.
bool has_fast_doubles(const Executor& exec) {
  const int major = exec.attribute(cudaDevAttrComputeCapabilityMajor);
  return major >= 8 && major <= 10 && exec.attribute(cudaDevAttrComputeCapabilityMinor) == 0;
}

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
  const int64_t resident = int64_t{32} * exec.attribute(cudaDevAttrMultiProcessorCount);
  const int64_t blocks =
      fits ? problem.queries.size : smaller<int64_t>(problem.queries.size, resident);
  const auto buffers = fits ? nullptr : exec.scratch<Pair<T>>(blocks * long_row_room(k));
  exec.launch("select_long_rows", select_long_rows_kernel<T>,
              {static_cast<unsigned>(blocks), kWarpSize, fits ? static_cast<int>(bytes) : 0},
              problem, tree, rows, k, buffers.get());
}

template <Sort kOrder, class T>
void select_on_tree(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const auto rows = FixedRows<T>::of(args);
  const bool small =
      args.tree == nullptr && problem.points.largest_cloud() <= kSmallCloud && rows.k <= kMostSlots;
  const Tree<T> tree =
      build_tree(exec, problem, args.tree, small ? TreeOrder::given : TreeOrder::curve);
  // Queries that lie far apart among the points share no leaves, and few should still fill the GPU.
  const int64_t num_queries = problem.queries.size;
  const int64_t sharing = small ? kWarpSize : 256 * num_queries / larger(problem.points.size, 1);
  const int64_t filling = num_queries / (8 * exec.attribute(cudaDevAttrMultiProcessorCount));
  const auto per_warp = static_cast<int>(clamped<int64_t>(smaller(sharing, filling), 1, kWarpSize));
  constexpr int kFewestSlots = kOrder == Sort::index ? 32 : 2 * sizeof(T);
  // Each pass walks again through what the earlier ones took, and needs many lanes to pay.
  if (rows.k > kMostSlots + (3 * per_warp * per_warp))
    return select_long_rows(exec, problem, tree.view, rows);
  in_passes<kFewestSlots>(rows.k, [&](auto slots, auto later, Columns columns) {
    constexpr bool kFitsDouble = sizeof(T) == 4 && kOrder == Sort::distance;
    exec.launch("select_packets",
                has_fast_doubles(exec)
                    ? select_packets_kernel<T, kOrder, slots(), later(), kFitsDouble>
                    : select_packets_kernel<T, kOrder, slots(), later(), false>,
                {blocks_for(num_queries, per_warp * kSelectWarps), kSelectWarps * kWarpSize},
                problem, tree.view, rows, columns, per_warp);
  });
}

template <class T>
void select_in_tiles(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  const auto points = transpose_in_blocks<kWarpSize>(exec, problem.points);
  const auto queries =
      problem.self ? points : transpose_in_blocks<kWarpSize>(exec, problem.queries);
  in_passes<4 * sizeof(T)>(args.k, [&](auto slots, auto later, Columns columns) {
    exec.launch("select_tiles", select_tiles_kernel<T, slots(), later()>,
                {blocks_for(problem.queries.size, kWarpSize), kWarpSize}, problem,
                FixedRows<T>::of(args), columns, points.get(), queries.get());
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
    const int64_t wanted_warps = int64_t{32} * exec.attribute(cudaDevAttrMultiProcessorCount);
    const auto per_warp = static_cast<int>(
        clamped<int64_t>(ceil_div(problem.queries.size, wanted_warps), 1, kScanQueries));
    // The tree is built whether or not a row needs it, so only its cost per query counts.
    if (budget.points != ScanBudget::kUnlimited) budget.points = kTreeCosts.per_query;
    const bool plain = problem.metric == Metric::l2 && problem.points.dim == 3 &&
                       !problem.exclude_self && !problem.exclude_coincident;
    const auto kernel = [&]<class Index>(Index) {
      return plain ? scan_balls_kernel<T, Index, true> : scan_balls_kernel<T, Index, false>;
    };
    exec.launch("scan_balls", rows.indices.wide ? kernel(int64_t{}) : kernel(int32_t{}),
                {blocks_for(problem.queries.size, per_warp * kScanWarps), kScanWarps * kWarpSize},
                problem, rows, budget, per_warp);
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
