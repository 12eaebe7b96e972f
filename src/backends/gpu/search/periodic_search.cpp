#include "algorithms/periodic/search.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/image_matcher.h"
#include "backends/gpu/search/warp_rows.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

constexpr int kPlanThreads = 512;

/// All steps of `plan_bins`.
template <class T>
NF_DEVICE void plan_bins_kernel(Block<kPlanThreads> /*block*/, const BinPlan<T>& plan,
                                int64_t zeroed_words) {
  const auto for_each = [](int64_t count, auto body) {
    for (int64_t i = thread_id(); i < count; i += kPlanThreads) body(i);
    sync_block();
  };
  for_each(zeroed_words,
           [&](int64_t i) { reinterpret_cast<int64_t*>(plan.boxes.findings)[i] = 0; });
  for_each(plan.boxes.num_lattices,
           [&](int64_t i) { plan.boxes.template find_lattice<Executor>(i); });
  for_each(plan.num_positions(), [&](int64_t i) { plan.template survey<Executor>(i); });
  for_each(plan.problem.points.num_clouds,
           [&](int64_t i) { plan.template find_bins<Executor>(i); });
}

/// For few atoms, the host takes longer to queue the steps than one block to run them all.
template <class T>
void plan_bins_quickly(Executor& exec, const BinPlan<T>& plan) {
  const int64_t num_clouds = plan.problem.points.num_clouds;
  if (larger(plan.num_positions(), num_clouds) > 4 * kPlanThreads) return plan_bins(exec, plan);
  exec.launch("plan_bins", kernel<plan_bins_kernel<T>>(), {1, kPlanThreads}, plan,
              plan.boxes.zeroed_bytes(num_clouds) / int64_t{sizeof(int64_t)});
}

template <class T>
struct ImageMatchers {
  static constexpr int kFewestQueries = 2;
  static constexpr int kMostQueries = kWarpSize;

  static ImageMatcher<T, false> general(const SearchProblem<T>& problem) {
    return {problem.metric, problem.exclude_coincident};
  }

  template <class Work>
  static void with(const SearchProblem<T>& problem, Work work) {
    if (problem.metric != Metric::l2 || problem.exclude_coincident) {
      work(general(problem));
    } else {
      work(ImageMatcher<T, true>{});
    }
  }
};

template <class T>
using ImageWarps = WarpRows<ImageMatchers<T>>;

template <class T>
CellListIndex<T> build_cell_list(Executor& exec, const RadiusSearchArgs& args,
                                 const SearchProblem<T>& problem, int32_t most_cells) {
  // As for the grid, with the shifts, and the lattices and their bins.
  const int64_t num_sites =
      int64_t{problem.points.size} + (problem.self ? 0 : problem.queries.size);
  constexpr int64_t kCloudBytes =
      sizeof(Lattice<T, 3>) + sizeof(Bins<T>) + sizeof(WrapBounds<T, 3>);
  exec.reserve((num_sites * int64_t{(2 * sizeof(Site<T>)) + 28}) +
               (problem.points.num_clouds * kCloudBytes) + (48 << 10));
  return {exec, args, problem, plan_bins_quickly<T>, QuickestSort{}, most_cells};
}

struct IsUsual {
  const BoxFindings* findings;
  int32_t most_cells;

  NF_DEVICE bool operator()() const {
    return !findings->has_fault() && !findings->is_mixed() && findings->most_cells <= most_cells;
  }
};

/// Waits once, for the checks and the size together. Gives nothing if a check fails, or if a
/// query reaches into so many cells that the result might be huge.
template <class T>
std::optional<Neighbors> search_usual(Executor& exec, const RadiusSearchArgs& args,
                                      const SearchProblem<T>& problem) {
  constexpr double kFewCells = 125;
  const double pairs = busy_rows<Executor>(problem.queries.size) * problem.points.largest_cloud();
  const double quick_cells = ImageWarps<T>::quickly_counted(exec) / larger(pairs, 1.0);
  if (args.options->capacity || args.box->checked_by == nullptr || quick_cells < kFewCells)
    return {};
  const auto most_cells = static_cast<int32_t>(smaller(quick_cells, 0x1p15));
  const CellListIndex<T> list = build_cell_list(exec, args, problem, most_cells);
  Neighbors found = count_pairs<ImageWarps<T>>(exec, args, problem, list.view);
  const int64_t num_pairs = lay_out_if(exec, found, args.options->max_neighbors,
                                       IsUsual{list.view.boxes.findings, most_cells});
  if (num_pairs == kUnsoundCounts) return {};
  return fill_pairs<ImageWarps<T>>(exec, args, problem, list.view, std::move(found), num_pairs);
}

template <class T>
std::optional<Neighbors> search(Executor& exec, const RadiusSearchArgs& args,
                                SearchProblem<T> problem) {
  const std::optional<T> radius = radius_for_bins(exec, args, problem);
  if (!radius) return {};
  problem.radius = *radius;
  if (auto found = search_usual(exec, args, problem)) return found;
  return search_cell_list<ImageWarps<T>>(exec, args, problem,
                                         build_cell_list(exec, args, problem, kMaxImageCells));
}

template <int kDim, class T>
std::optional<Neighbors> search_wide(Executor& exec, const RadiusSearchArgs& args,
                                     const SearchProblem<T>& problem) {
  return search_images_in_cells<kDim, ImageRows<kDim>>(
      exec, args, problem,
      [](const WideGridView<T>& grid) { return grid.template by<BoxRuns<T, kDim>>(); });
}

}  // namespace

Neighbors tuned_periodic_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  auto found = with_coordinate_type(args.points, [&]<class T>(T) {
    Executor exec(ctx);
    const auto problem = SearchProblem<T>::of(args);
    if (!problem.is_wide()) return search(exec, args, problem);
    return problem.points.dim == 4 ? search_wide<4>(exec, args, problem)
                                   : search_wide<kMaxBoxDim>(exec, args, problem);
  });
  return found ? std::move(*found) : portable_table().periodic_radius_search(ctx, args);
}

}  // namespace nearfield::gpu
