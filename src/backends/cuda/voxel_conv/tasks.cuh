#pragma once

// The tiles of a resident block of the convolution, and the steps that they take.

#include "backends/cuda/voxel_conv/ring.cuh"
#include "backends/cuda/voxel_conv/tile_order.cuh"

namespace nearfield::gpu {

/// One word of a tile's masks.
struct alignas(16) Task {
  int first_slot, first_column, first_cell;
  uint32_t cells;
  uint32_t strip_cells[TileOrder::kMostStrips];
};

/// Of a block. They are all read at its start, so that no warp waits for a mask later.
constexpr int kMostTasks = 128;

/// Tells the compiler that all lanes agree, so that loops and descriptors stay in uniform
/// registers.
template <class T>
__device__ T uniform(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

/// Writes the block's tasks and returns their number. Tiles are dealt out back and forth. Without
/// an order the last come first, since they tend to fill the most cells.
template <class Tile>
__device__ int plan_tasks(const ConvProblem& problem, const int32_t* order, Task* tasks) {
  const voxel::TableView& table = problem.table;
  const unsigned column_blocks = problem.filter.columns / Tile::kColumns;
  const auto row_tiles = static_cast<unsigned>(table.slots / Tile::kSlots);
  const unsigned round = threadIdx.x / table.words;
  const unsigned dealt =
      (round * gridDim.x) + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
  const unsigned rank = dealt / column_blocks;
  const bool exists = threadIdx.x < kMostTasks && rank < row_tiles;
  if (exists) {
    const int tile = order != nullptr ? order[rank] : static_cast<int>(row_tiles - 1 - rank);
    const auto word = static_cast<int>(threadIdx.x % table.words);
    Task task{.first_slot = tile * Tile::kSlots,
              .first_column = static_cast<int>(dealt % column_blocks) * Tile::kColumns,
              .first_cell = 32 * word};
#pragma unroll
    for (int strip = 0; strip < Tile::kStrips; ++strip) {
      task.strip_cells[strip] = strip_cells(table, word, (tile * Tile::kStrips) + strip);
      task.cells |= task.strip_cells[strip];
    }
    tasks[threadIdx.x] = task;
  }
  return uniform(__syncthreads_count(exists));
}

/// One chunk of one cell, which fills a stage, as a gathering warp sees it.
struct Step {
  int filter_line;  ///< -1 after the last.
  int first_byte;   ///< -1 if the warp's strip lacks the cell.
  int32_t sources[kStripSlots / kWarpSize];
};

/// A gathering warp's way through the steps of the block's tasks.
class StepWalk {
 public:
  __device__ StepWalk(const ConvProblem& problem, const Task* tasks, int num_tasks, int strip)
      : problem_(problem), tasks_(tasks), num_tasks_(num_tasks), strip_(strip) {
    find_cell();
  }

  __device__ void advance() {
    if (++chunk_ < problem_.filter.chunks) return;
    chunk_ = 0;
    cells_ &= cells_ - 1;
    find_cell();
  }

  __device__ void load(Step& step) const {
    const int bit = __ffs(static_cast<int>(cells_)) - 1;
    const bool in_strip = (cells_ & -cells_ & own_cells_) != 0;
    const int line = (((bit * problem_.filter.chunks) + chunk_) * problem_.filter.columns);
    step.filter_line = cells_ != 0 ? first_line_ + line : -1;
    step.first_byte = in_strip ? chunk_ * kLineBytes : -1;
    const int32_t* sources = sources_ + (int64_t{bit} * static_cast<int>(problem_.table.slots));
    step.sources[0] = in_strip ? __ldg(sources) : -1;
    step.sources[1] = in_strip ? __ldg(sources + kWarpSize) : -1;
  }

 private:
  __device__ void find_cell() {
    for (; cells_ == 0 && next_task_ < num_tasks_; ++next_task_) {
      const Task& task = tasks_[next_task_];
      const PackedFilter& filter = problem_.filter;
      cells_ = uniform(task.cells);
      own_cells_ = uniform(task.strip_cells[strip_]);
      first_line_ = uniform((task.first_cell * filter.chunks * filter.columns) + task.first_column);
      sources_ = problem_.table.sources + (task.first_cell * problem_.table.slots) +
                 task.first_slot + (strip_ * kStripSlots) + lane_id();
    }
  }

  const ConvProblem& problem_;
  const Task* tasks_;
  int num_tasks_, strip_;
  int next_task_ = 0;
  int chunk_ = 0;
  int first_line_ = 0;
  uint32_t cells_ = 0, own_cells_ = 0;
  const int32_t* sources_ = nullptr;
};

}  // namespace nearfield::gpu
