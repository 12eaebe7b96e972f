#pragma once

// Launches the passes of a radius search.

#include <cstdint>

#include "backends/gpu/search/long_rows.h"
#include "backends/gpu/search/query_blocks.h"
#include "backends/gpu/search/row_layout.h"

namespace nearfield::gpu {

/// As PortableRows. `Matchers` bounds the queries of a warp. Its `with(problem, work)` calls
/// `work(match)` with the quickest matcher, and `general(problem)` gives one for any probe.
template <class Matchers>
struct WarpRows {
  static double quickly_counted(const Executor& exec) { return 0x1p33 * exec.processors(); }

  template <class T, class View>
  static void count(Executor& exec, const SearchProblem<T>& problem, const View& index,
                    int64_t* counts) {
    Matchers::with(problem, [&]<class Match>(const Match& match) {
      sweep(exec, problem, index, match, CountPass<Match>{counts});
    });
  }

  static int64_t lay_out_and_read(Executor& exec, const Neighbors& found,
                                  std::optional<int64_t> max_neighbors) {
    return lay_out_if(exec, found, max_neighbors, AlwaysSound{});
  }

  template <class T, class View>
  static void fill(Executor& exec, const SearchProblem<T>& problem, const View& index,
                   const Rows<T>& rows) {
    const auto dim = static_cast<int>(problem.points.dim);
    Matchers::with(problem, [&]<class Match>(const Match& match) {
      if (!rows.may_cut && rows.sort == Sort::none) {
        sweep(exec, problem, index, match, FillPass<Match, false>{rows, dim, nullptr});
        return;
      }
      const auto flag = exec.scratch<int32_t>(1);
      exec.zero(flag.get(), sizeof(int32_t));
      sweep(exec, problem, index, match, FillPass<Match, true>{rows, dim, flag.get()});
      fill_long_rows(exec, problem, index, rows, match, flag.get());
    });
  }

 private:
  template <class T, class View, class Match, class Pass>
  static void sweep(Executor& exec, const SearchProblem<T>& problem, const View& index,
                    const Match& match, const Pass& pass) {
    // More queries share a load of candidates, but there have to be enough warps to even out rows.
    const int64_t wanted_warps = int64_t{16} * Match::kResident * exec.processors();
    const auto per_warp = static_cast<int>(clamped<int64_t>(
        problem.queries.size / wanted_warps, Matchers::kFewestQueries, Matchers::kMostQueries));
    exec.launch("sweep", kernel<sweep_kernel<Match, Pass>>(),
                query_blocks(problem, per_warp, kSweepWarps), problem, index, pass, match,
                per_warp);
  }

  template <class T, class View, class Match>
  static void fill_long_rows(Executor& exec, const SearchProblem<T>& problem, const View& index,
                             const Rows<T>& rows, const Match& /*match*/, const int32_t* flag) {
    const auto general = Matchers::general(problem);
    using General = std::remove_const_t<decltype(general)>;
    static_assert(General::kPool == Match::kPool);
    if (rows.may_cut) {
      exec.launch("cut_rows", kernel<cut_rows_kernel<General>>(),
                  query_blocks(problem, kCutQueriesPerWarp, kCutWarps), problem, index, rows,
                  general, flag);
    }
    if (rows.sort == Sort::none) return;
    const int64_t num_rows = problem.queries.size;
    const auto longest = smaller<int64_t>(rows.max_neighbors, problem.points.size);
    const auto spread = static_cast<unsigned>(smaller<int64_t>(num_rows, 8192));
    exec.launch("sort_rows", kernel<sort_rows_kernel<General>>(),
                {larger(blocks_for(num_rows, kSortThreads), spread), kSortThreads, 0,
                 kSortThreads * static_cast<double>(longest)},
                problem, index, rows, flag);
  }
};

}  // namespace nearfield::gpu
