#pragma once

// The sieve of algorithms/search/slabs.h.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/search/select.h"
#include "algorithms/search/slabs.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/simd/simd.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class Sieve {
 public:
  Sieve(Executor& exec, const SearchProblem<T>& problem)
      : problem_(&problem),
        origins_(exec.scratch<Site<T>>(problem.points.num_clouds)),
        slabs_(problem),
        blocks_(exec.scratch<Block>(ceil_div(problem.points.size, kBlockSize))) {
    for (int64_t cloud = 0; cloud < problem.points.num_clouds; ++cloud)
      origins_.get()[cloud] = Slabs<T>::origin_of(problem.points, problem.points.range_of(cloud));
    exec.for_blocks(ceil_div(problem.points.size, kBlockSize), 8,
                    [&](int64_t begin, int64_t end, int) {
                      for (int64_t block = begin; block < end; ++block) fill(block);
                    });
  }

  /// Fills the start of a query's row, and returns how many slots that took.
  [[nodiscard]] int64_t search(const FixedRows<T>& rows, int32_t query) const {
    const SearchProblem<T>& problem = *problem_;
    const Probe<T> probe = problem.probe(problem.queries.site(query));
    if (!is_finite(probe.site.x)) return 0;
    const auto slabs = slabs_.at(probe.site, origins_.get()[problem.queries.cloud_of(query)]);
    int64_t found = 0;
    for (int64_t first = probe.begin / kBlockSize * kBlockSize; first < probe.cutoff.end;
         first += kBlockSize) {
      const Block& block = blocks_.get()[first / kBlockSize];
      Bits left;
      uint64_t occupied = 0;
      NF_UNROLL
      for (int at = 0; at < kWords; at += kLanes<int64_t>) {
        const Vec<uint64_t> all = load(&block[0][slabs[0]][at]) & load(&block[1][slabs[1]][at]) &
                                  load(&block[2][slabs[2]][at]);
        store(&left[at], all);
        occupied |= uint64_t{mask_of(all != 0)} << at;
      }
      while (occupied != 0) {
        const int word = std::countr_zero(occupied);
        const auto at =
            static_cast<int32_t>(first + (int64_t{64} * word) + std::countr_zero(left[word]));
        left[word] &= left[word] - 1;
        occupied ^= uint64_t{left[word] == 0} << word;
        rows.indices.set((query * rows.k) + found, at - rows.index_base(probe));
        found += keeps(probe, at) ? 1 : 0;
        if (found == rows.k) return found;
      }
    }
    return found;
  }

 private:
  static constexpr int kSlabs = Slabs<T>::kCount;
  static constexpr int kReach = Slabs<T>::kReach;
  static constexpr int kWords = 32;
  static constexpr int64_t kBlockSize = int64_t{64} * kWords;

  using Bits = std::array<uint64_t, kWords>;
  using Block = std::array<std::array<Bits, kSlabs>, 3>;

  /// Without a branch on the distance, which could not be predicted.
  [[nodiscard]] NF_INLINE bool keeps(const Probe<T>& probe, int32_t at) const {
    const SearchProblem<T>& problem = *problem_;
    T distance;
    if (problem.points.dim != 3 || problem.exclude_coincident || problem.metric != Metric::l2) {
      return problem.matches(probe, problem.points.site(at), distance);
    }
    if (at < probe.begin || at >= probe.cutoff.end || at == probe.excluded) return false;
    const T* point = problem.points.row(at);
    return distance_of(Metric::l2, point[0] - probe.site.x, point[1] - probe.site.y,
                       point[2] - probe.site.z) <= probe.cutoff.limit;
  }

  void fill(int64_t number) const {
    const Clouds<T>& points = problem_->points;
    const int64_t first = number * kBlockSize;
    Block& block = blocks_.get()[number];
    block = {};
    Range cloud{};
    int64_t cloud_number = 0;
    for (int64_t at = first; at < smaller<int64_t>(first + kBlockSize, points.size); ++at) {
      const Site<T> site = points.site(static_cast<int32_t>(at));
      if (!is_finite(site.x)) continue;
      if (!cloud.holds(at)) {
        cloud_number = points.cloud_of(site.index);
        cloud = points.range_of(cloud_number);
      }
      const auto slabs = slabs_.at(site, origins_.get()[cloud_number]);
      for (int axis = 0; axis < 3; ++axis) {
        block[axis][slabs[axis]][(at - first) / 64] |= uint64_t{1} << (at % 64);
      }
    }
    for (auto& sets : block) {
      const auto own = sets;
      for (int slab = 0; slab < kSlabs; ++slab) {
        for (int at = 0; at < kWords; at += kLanes<int64_t>) {
          Vec<uint64_t> near{};
          NF_UNROLL
          for (int step = -kReach; step <= kReach; ++step) {
            near |= load(&own[(slab + step + kSlabs) % kSlabs][at]);
          }
          store(&sets[slab][at], near);
        }
      }
    }
  }

  const SearchProblem<T>* problem_;
  Scratch<Site<T>> origins_;
  Slabs<T> slabs_;
  Scratch<Block> blocks_;
};

template <class T>
void sieve_balls(Executor& exec, const SearchProblem<T>& problem, const FixedRows<T>& rows) {
  const Sieve<T> sieve(exec, problem);
  exec.for_blocks(problem.queries.size, 128, [&](int64_t begin, int64_t end, int) {
    for (int64_t query = begin; query < end; ++query) {
      rows.scanned[query] = sieve.search(rows, static_cast<int32_t>(query));
    }
  });
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
