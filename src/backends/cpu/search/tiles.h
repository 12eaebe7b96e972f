#pragma once

// Distances in any dimension to points that are transposed in blocks, and the scan of a ball query.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "algorithms/search/ball_query.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// The distances of some queries to a block of points, all in registers.
template <class T, int kQueries, int kVectors>
struct DistanceTile {
  static constexpr int kBlock = kVectors * kLanes<T>;

  std::array<std::array<Vec<T>, kVectors>, kQueries> distances;

  /// `kDim` is `dim`, or 0 if that is not known beforehand.
  template <Metric kMetric, int kDim = 0>
  NF_INLINE void compute(const T* block, const std::array<const T*, kQueries>& queries,
                         int64_t dim) {
    extend<kMetric, true>(block, queries, 0);
    for (int64_t axis = 1; axis < (kDim > 0 ? kDim : dim); ++axis) {
      extend<kMetric, false>(block, queries, axis);
    }
  }

 private:
  template <Metric kMetric, bool kFirst>
  NF_INLINE void extend(const T* block, const std::array<const T*, kQueries>& queries,
                        int64_t axis) {
    NF_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      NF_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> difference =
            load(block + (axis * kBlock) + (v * kLanes<T>)) - queries[q][axis];
        const Vec<T> term =
            kMetric == Metric::l2 ? difference * difference : magnitude<T>(difference);
        Vec<T>& total = distances[q][v];
        if constexpr (kFirst) {
          total = term;
        } else {
          total = kMetric == Metric::linf ? lane_max(total, term) : total + term;
        }
      }
    }
  }
};

template <class Work>
void with_metric(Metric metric, Work work) {
  if (metric == Metric::l2) work(std::integral_constant<Metric, Metric::l2>{});
  if (metric == Metric::l1) work(std::integral_constant<Metric, Metric::l1>{});
  if (metric == Metric::linf) work(std::integral_constant<Metric, Metric::linf>{});
}

/// Clears the lanes, of points from `first` on, that coincide with the probe's query.
template <class T>
LaneMask without_coincident(const SearchProblem<T>& problem, const Probe<T>& probe, int64_t first,
                            LaneMask lanes) {
  const T* query = problem.queries.row(probe.site.index);
  for (LaneMask left = lanes; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    if (std::equal(query, query + problem.points.dim, problem.points.row(first + lane)))
      lanes ^= 1U << lane;
  }
  return lanes;
}

template <class T>
using ScanTile = DistanceTile<T, 1, 32 / kLanes<T>>;

/// Returns what `FixedRows::scanned` is to hold. It marks the hits of a stretch first and lists
/// them afterwards, since a branch on each vector could not be predicted.
template <class T, Metric kMetric, int kDim>
int64_t scan_ball(const SearchProblem<T>& problem, const FixedRows<T>& rows, ScanBudget budget,
                  const T* blocks, int32_t query) {
  constexpr int64_t kLeastWords = 8;
  constexpr int64_t kMostWords = 32;
  const Probe<T> probe = problem.probe(problem.queries.site(query));
  if (!is_finite(probe.site.x)) return 0;
  const std::array<T, 3> position{probe.site.x, probe.site.y, probe.site.z};
  const Vec<T> limit = broadcast(probe.cutoff.limit);
  const int64_t dim = problem.points.dim;
  const int64_t end = probe.cutoff.end;
  int64_t found = 0;
  int64_t words = 0;
  for (int64_t first = int64_t{probe.begin} / 32 * 32; first < end; first += 32 * words) {
    if (!budget.allows(first - probe.begin, found, rows.k)) return FixedRows<T>::kUnfinished;
    // Each stretch ends in a branch that is missed, so they grow while the row is far from full.
    const bool grows = budget.points == ScanBudget::kUnlimited && 2 * found < rows.k;
    words = grows ? clamped(2 * words, kLeastWords, kMostWords) : kLeastWords;
    std::array<LaneMask, kMostWords> hits;
    LaneMask occupied = 0;
    for (int word = 0; word < smaller(ceil_div(end - first, 32), words); ++word) {
      ScanTile<T> tile;
      tile.template compute<kMetric, kDim>(
          blocks + ((first + (int64_t{32} * word)) * dim),
          {kDim > 0 ? position.data() : problem.queries.row(query)}, dim);
      LaneMask near = 0;
      NF_UNROLL
      for (int v = 0; v < 32 / kLanes<T>; ++v)
        near |= at_most(tile.distances[0][v], limit) << (v * kLanes<T>);
      hits[word] = near;
      occupied |= LaneMask{near != 0} << word;
    }
    while (occupied != 0) {
      const int word = std::countr_zero(occupied);
      const int64_t at = first + (int64_t{32} * word) + std::countr_zero(hits[word]);
      hits[word] &= hits[word] - 1;
      occupied ^= LaneMask{hits[word] == 0} << word;
      if (at < probe.begin || at >= end || at == probe.excluded) continue;
      if (problem.exclude_coincident && without_coincident(problem, probe, at, 1) == 0) continue;
      rows.indices.set((query * rows.k) + found, at - rows.index_base(probe));
      if (++found == rows.k) return found;
    }
  }
  return found;
}

template <class T>
void simd_scan_balls(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows,
                     ScanBudget budget) {
  const auto blocks = transpose_in_blocks<32>(exec, problem.points);
  auto* scan = scan_ball<T, Metric::l2, 3>;
  if (problem.metric != Metric::l2 || problem.points.dim != 3) {
    with_metric(problem.metric, [&](auto metric) { scan = scan_ball<T, metric(), 0>; });
  }
  exec.for_each(
      "scan_balls", problem.queries.size,
      [&](int64_t query) {
        rows.scanned[query] =
            scan(problem, rows, budget, blocks.get(), static_cast<int32_t>(query));
      },
      500 + rows.k);
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
