#pragma once

// Kernel maps: which input voxel each cell of a kernel meets at each output voxel.
//
// Coordinates are int32 [N, 1 + D], for D from 1 to 4: a batch index and then a position, in any
// order of rows and of any sign. A row's values are its site. Pairs never cross batch indices.
// Kernel axis a belongs to column 1 + a, and cells are numbered in row-major order.
//
// Of several rows on one site only the lowest takes part. In a submanifold map each of the others
// is paired with itself at the centre cell, and in other maps it has no pairs.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// For each row of a result, the row that each cell reads. Rows that fill similar cells are put
/// into neighbouring slots, so that a tile of slots can skip the cells that none of them fills.
struct CellTable {
  static constexpr int64_t kSlotMultiple = 256;  ///< S is the rows, rounded up to this.
  static constexpr int64_t kSlotsPerMask = 16;

  Tensor order;    ///< int32 [S]: the row in each slot, or -1 after the last.
  Tensor sources;  ///< int32 [cells, S]: the row that is read, or -1.
  Tensor masks;    ///< int32 [ceil(cells / 32), S / 16]: a bit for each cell that 16 slots fill.
};

/// The pairs of each cell, by rising output. A submanifold map lists the cells up to the centre:
/// the pairs of the others are their mirror images.
struct PairLists {
  Tensor pairs;   ///< int32 [capacity, 2]: input and output. Unspecified after the last list.
  Tensor splits;  ///< int64 [lists + 1]: CSR offsets.
};

/// All that a KernelMap consists of. The shapes follow from the numbers of rows and the options.
struct KernelMapParts {
  int64_t num_inputs = 0;
  int64_t num_outputs = 0;
  bool submanifold = false;
  bool inverse = false;                 ///< Whether `pairs` holds the output first.
  CellTable forward{};                  ///< Has the outputs in its slots.
  std::optional<CellTable> backward{};  ///< Has the inputs. A submanifold map needs none.
  std::optional<PairLists> pairs{};
};

/// An immutable kernel map, for any number of layers and their gradients. Copies share its memory,
/// and it does not refer to the coordinates that it was made from.
class NF_API KernelMap {
 public:
  /// Puts a map together again from its `parts()`, or from copies of them on any one device. Checks
  /// their shapes and dtypes, and trusts their values.
  explicit KernelMap(KernelMapParts parts);

  [[nodiscard]] const KernelMapParts& parts() const { return parts_; }
  [[nodiscard]] int64_t num_inputs() const { return parts_.num_inputs; }
  [[nodiscard]] int64_t num_outputs() const { return parts_.num_outputs; }
  [[nodiscard]] int64_t num_cells() const { return parts_.forward.sources.shape(0); }
  [[nodiscard]] Device device() const { return parts_.forward.sources.device(); }

  /// The same pairs in the same cells, from the outputs back to the inputs in their order. Does no
  /// work. Throws ValueError for a submanifold map, and for one that is `forward_only`.
  [[nodiscard]] KernelMap inverse() const;

 private:
  KernelMapParts parts_;
};

/// The first four have one entry for all axes, or one for each. No entry may exceed 2^20.
struct KernelMapOptions {
  Shape kernel_size{3};  ///< K: at most 4,096 cells in all.
  Shape stride{1};       ///< s
  Shape padding{0};      ///< p
  Shape dilation{1};     ///< d
  /// The inputs' grid, with an entry S for each axis: positions have to be from 0 to below it, and
  /// new sites are cropped to the outputs' grid. Without it the grid has no bounds.
  Shape shape{};
  /// Batch indices have to be from 0 to below this.
  std::optional<int64_t> batch_size{};
  /// Leaves out what only gradients and `inverse` need.
  bool forward_only = false;
};

/// A map with outputs of its own.
struct GeneratedMap {
  KernelMap map;
  Tensor coordinates;  ///< int32 [M, 1 + D]: distinct, and sorted by batch index and then position.
  Shape shape;         ///< The outputs' grid, if the inputs have one.
};

/// The outputs are the inputs, in their order. Cell k of output o reads i = o + (k - K / 2) d.
/// Kernel sizes have to be odd, and stride and padding left as they are. Waits for the device only
/// to check a `shape` or `batch_size`.
NF_API KernelMap submanifold_map(const Context& ctx, const TensorView& coordinates,
                                 const KernelMapOptions& options = {});

/// Cell k of output o reads i = o s - p + k d, and the outputs are all sites that have a pair.
/// Their grid is floor((S + 2 p - d (K - 1) - 1) / s) + 1, which has to be positive. Waits twice.
NF_API GeneratedMap strided_map(const Context& ctx, const TensorView& coordinates,
                                const KernelMapOptions& options);

/// Cell k takes input i to o = i s - p + k d, and the outputs are all sites that have a pair.
/// Their grid is (S - 1) s - 2 p + K, as in spconv, whatever the dilation. Waits twice.
NF_API GeneratedMap transposed_map(const Context& ctx, const TensorView& coordinates,
                                   const KernelMapOptions& options);

}  // namespace nearfield
