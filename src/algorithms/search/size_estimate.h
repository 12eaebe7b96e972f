#pragma once

// Counting the pairs of a radius that spans the cloud takes quadratic time, only to learn that they
// do not fit in memory. A sample of all candidate pairs tells that at once.

#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "algorithms/search/problem.h"
#include "core/text.h"
#include "nearfield/error.h"

namespace nearfield {

/// Every query with every point, in a search without a box.
template <class T>
struct AllPairs {
  SearchProblem<T> problem;
  int64_t images = 1;  ///< Of each point, that a query might keep.

  [[nodiscard]] NF_INLINE bool keeps(int32_t query, int32_t point, int64_t /*image*/) const {
    T distance;
    return problem.matches(problem.probe(problem.queries.site(query)), problem.points.site(point),
                           distance);
  }
};

/// The `number`-th output of the generator SplitMix64.
NF_INLINE uint64_t random_bits(uint64_t number) {
  uint64_t bits = (number + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

/// A share of the candidates that the search keeps at least, or zero if that is too small to tell.
/// `Candidates` is like AllPairs. Waits.
template <class Exec, class Candidates>
double least_kept_share(Exec& exec, const Candidates& candidates) {
  constexpr int64_t kItems = 4096;
  using Hits = std::array<uint16_t, kItems>;
  const uint64_t num_points = candidates.problem.points.size;
  const uint64_t num_queries = candidates.problem.queries.size;
  // That costs under 1% of a search, and shows rows of a few thousand pairs, however many they are.
  const auto draws = static_cast<int64_t>(larger<uint64_t>((num_points + num_queries) / 128, 1024));
  const auto memory = exec.template scratch<Hits>(1);
  Hits* hits = memory.get();
  exec.for_each(
      "sample_pairs", kItems,
      [=] NF_HD(int64_t item) {
        uint16_t kept = 0;
        for (int64_t draw = item; draw < draws; draw += kItems) {
          const uint64_t bits = random_bits(2 * draw);
          const auto query = static_cast<int32_t>(((bits >> 32) * num_queries) >> 32);
          const auto point = static_cast<int32_t>(((bits & 0xffffffffU) * num_points) >> 32);
          const uint64_t image = ((random_bits((2 * draw) + 1) >> 32) * candidates.images) >> 32;
          if (candidates.keeps(query, point, static_cast<int64_t>(image))) ++kept;
        }
        (*hits)[item] = kept;
      },
      1 + (draws / 64));
  const Hits found = exec.read(hits);
  // The root of a Poisson count has the deviation 1/2, so this is seven of those below the count.
  const double root = std::sqrt(std::accumulate(found.begin(), found.end(), 0.0)) - 3.5;
  return root > 0 ? root * root / static_cast<double>(draws) : 0;
}

/// On a GPU one warp counts a row alone, so few rows take as long as thousands.
template <class Exec>
double busy_rows(double num_rows) {
  return Exec::kIsCpu || num_rows == 0 ? num_rows : larger(num_rows, 4096.0);
}

/// Throws MemoryError if the result is far too large. Searches with fewer candidates than
/// `quickly_counted` are left to their exact count. Returns whether counting may take long.
template <class Exec, class Candidates>
bool refuse_huge_result(Exec& exec, const RadiusSearchArgs& args, const Candidates& candidates,
                        double quickly_counted) {
  const RadiusSearchOptions& options = *args.options;
  const auto& points = candidates.problem.points;
  const auto images = static_cast<double>(candidates.images);
  const double num_rows = candidates.problem.queries.size;
  const double num_tests = busy_rows<Exec>(num_rows) * points.largest_cloud() * images;
  if (options.capacity ||
      num_tests * static_cast<double>(ceil_div(points.dim, 4)) < quickly_counted)
    return false;

  // A cap leaves at least this share of any row.
  const double longest_row = smaller(
      points.size * images, static_cast<double>(options.max_neighbors.value_or(kLargest<int64_t>)));
  const double share = least_kept_share(exec, candidates);
  const double num_pairs = std::floor(share * num_rows * longest_row);
  const int64_t pair_bytes = options.index_dtype.itemsize +
                             (options.return_distances ? args.points.points.dtype().itemsize : 0) +
                             (args.box ? int32.itemsize * points.dim : 0);
  const double bytes = smaller(num_pairs * static_cast<double>(pair_bytes), 0x1p62);
  try {
    // Only the allocator knows what it can give. Small results are not worth asking twice for.
    if (bytes > 0x1p30) (void)exec.context().empty({static_cast<int64_t>(bytes)}, uint8);
  } catch (const MemoryError& error) {
    throw MemoryError(text("the result has at least ", num_pairs, " pairs: ", error.what()));
  }
  return share > 0 || points.dim > 3 || images > 27;
}

}  // namespace nearfield
