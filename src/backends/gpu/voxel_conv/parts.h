#pragma once

#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

/// One worker's job in a filter's gradient. The parts of a cell take turns at short runs of its
/// pairs, so all workers move through the rows together and find them in the L2 cache.
struct GradientJob {
  voxel::CellPairs pairs;
  int turn = 0, turns = 0;  ///< No turns if there is nothing to do.
  int first_in, first_out;
  float* sums;  ///< At the tile's first channels.

  NF_DEVICE GradientJob(const GradientProblem& problem, int64_t worker, int in_tile, int out_tile) {
    const int out_tiles = problem.out_padded / out_tile;
    const int tiles = (problem.in_padded / in_tile) * out_tiles;
    const auto part = static_cast<int>(worker / tiles);
    const auto tile = static_cast<int>(worker % tiles);
    const int32_t* first_part = problem.first_part;
    const int cells = problem.lists.cells;
    if (part >= first_part[cells]) return;
    const int cell = first_where(0, cells, [&](int at) { return first_part[at + 1] > part; });
    pairs = problem.lists[cell];
    const int parts = first_part[cell + 1] - first_part[cell];
    turn = part - first_part[cell] + (problem.pass * parts);
    turns = problem.passes * parts;
    first_in = (tile / out_tiles) * in_tile;
    first_out = (tile % out_tiles) * out_tile;
    sums = problem.sums + (((int64_t{part} * problem.in_padded) + first_in) * problem.out_padded) +
           first_out;
  }

  /// The input and the output of a pair, or -1 twice beyond the last.
  NF_DEVICE int2 pair(int64_t at) const {
    if (at >= pairs.size) return {-1, -1};
    return {load_constant(pairs.pairs + (2 * at) + pairs.input_column),
            load_constant(pairs.pairs + (2 * at) + 1 - pairs.input_column)};
  }
};

}  // namespace nearfield::gpu
