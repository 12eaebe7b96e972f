#include "algorithms/search/radius_search.h"

#include "backends/gpu/kernels.h"
#include "backends/gpu/search/site_matcher.h"
#include "backends/gpu/search/warp_rows.h"
#include "backends/gpu/together.h"

namespace nearfield::gpu {
namespace {

template <class T, class View>
struct SiteMatchers {
  static constexpr bool kIsGrid = requires(View view) { view.hash; };
  static constexpr int kFewestQueries = 4;
  static constexpr int kMostQueries = kIsGrid ? kWarpSize : kTreeQueries;
  static constexpr Screen kPlainest = kIsGrid ? Screen::nothing : Screen::index;

  template <Screen kScreen>
  static SiteMatcher<T, View, kScreen> matcher(const SearchProblem<T>& problem) {
    return {distance_limit(problem.metric, problem.radius), problem.metric,
            problem.exclude_coincident};
  }

  static auto general(const SearchProblem<T>& problem) { return matcher<Screen::all>(problem); }

  template <class Work>
  static void with(const SearchProblem<T>& problem, Work work) {
    if (problem.metric != Metric::l2 || problem.exclude_coincident) {
      work(general(problem));
    } else if (problem.is_plain()) {
      work(matcher<kPlainest>(problem));
    } else {
      work(matcher<Screen::index>(problem));
    }
  }
};

template <class T, class View>
Neighbors search_in(Executor& exec, const RadiusSearchArgs& args, const SearchProblem<T>& problem,
                    const View& index) {
  return search_rows<WarpRows<SiteMatchers<T, View>>>(exec, args, problem, index);
}

template <class T>
Neighbors search(const Context& ctx, const RadiusSearchArgs& args) {
  Executor exec(ctx);
  const auto problem = SearchProblem<T>::of(args);
  if (!suits_grid(args)) {
    return search_in(exec, args, problem, build_tree(exec, problem, args.tree).view);
  }
  return search_in(exec, args, problem, build_grid_quickly(exec, problem).view);
}

}  // namespace

Neighbors tuned_radius_search(const Context& ctx, const RadiusSearchArgs& args) {
  if (args.points.points.shape(-1) > 3) return wide_radius_search(ctx, args);
  return args.points.points.dtype() == float32 ? search<float>(ctx, args)
                                               : search<double>(ctx, args);
}

}  // namespace nearfield::gpu
