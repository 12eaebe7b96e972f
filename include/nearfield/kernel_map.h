#pragma once

// Kernel maps: which input voxel each cell of a kernel meets at each output voxel.
//
// Coordinates are int32 [N, 1 + D], for D from 1 to 4: a batch index and then a position, in any
// order of rows and of any sign. A row's values are its site. Pairs never cross batch indices.
// Kernel axis a belongs to column 1 + a, and cells are numbered in row-major order.
//
// Of several rows on one site only the lowest takes part. In a submanifold map each of the others
// is paired with itself at the centre cell, and in other maps it has no pairs.
//
// A row with the batch index -1 is padding. It has no pairs, whatever its position.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

enum class MapForm : uint8_t {
  submanifold,
  generated,  ///< Strided or transposed.
  inverse,    ///< The inverse of a generated map.
};

struct KernelMapSizes {
  int64_t num_inputs = 0;
  int64_t num_outputs = 0;
  int64_t num_cells = 1;
  MapForm form = MapForm::submanifold;
};

/// An immutable kernel map, for any number of layers and their gradients. Copies share its memory,
/// and it does not refer to the coordinates that it was made from.
class NF_API KernelMap {
 public:
  /// Puts a map together again from its `sizes()` and its `data()`, or a copy of that on any
  /// device. Checks the length and the dtype of the data, and trusts its values.
  KernelMap(Tensor data, const KernelMapSizes& sizes);

  /// An int32 vector that holds all pairs.
  [[nodiscard]] const Tensor& data() const { return data_; }
  [[nodiscard]] const KernelMapSizes& sizes() const { return sizes_; }
  [[nodiscard]] int64_t num_inputs() const { return sizes_.num_inputs; }
  [[nodiscard]] int64_t num_outputs() const { return sizes_.num_outputs; }
  [[nodiscard]] int64_t num_cells() const { return sizes_.num_cells; }
  [[nodiscard]] Device device() const { return data_.device(); }
  [[nodiscard]] bool forward_only() const;

  /// The same pairs in the same cells, from the outputs back to the inputs in their order. Does no
  /// work. Throws ValueError for a submanifold map, and for one that is `forward_only`.
  [[nodiscard]] KernelMap inverse() const;

 private:
  Tensor data_;
  KernelMapSizes sizes_;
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
  /// Batch indices, those of padding apart, have to be from 0 to below this.
  std::optional<int64_t> batch_size{};
  /// Fixes the number of outputs of a strided or transposed map: the first sites, and then padding.
  std::optional<int64_t> capacity{};
  /// Leaves out what only gradients and `inverse` need.
  bool forward_only = false;
  /// Check the coordinates against `shape` and `batch_size`, for one wait. Without it, a row beyond
  /// them counts like any other, and its outputs beyond them may be lost.
  bool check = true;
};

/// A map with outputs of its own.
struct GeneratedMap {
  KernelMap map;
  Tensor coordinates;  ///< int32 [M, 1 + D]: distinct, and sorted by batch index and then position.
  Shape shape;         ///< The outputs' grid, if the inputs have one.
  std::optional<Tensor> overflow;  ///< With a capacity, an int64: the sites that did not fit.
};

/// The outputs are the inputs, in their order. Cell k of output o reads i = o + (k - K / 2) d.
/// Kernel sizes have to be odd, and stride and padding left as they are. Waits for the device only
/// to check a `shape` or `batch_size`.
NF_API KernelMap submanifold_map(const Context& ctx, const TensorView& coordinates,
                                 const KernelMapOptions& options = {});

/// Cell k of output o reads i = o s - p + k d, and the outputs are all sites that have a pair.
/// Their grid is floor((S + 2 p - d (K - 1) - 1) / s) + 1, which has to be positive. Waits twice,
/// or never with a `capacity` and without `check`.
NF_API GeneratedMap strided_map(const Context& ctx, const TensorView& coordinates,
                                const KernelMapOptions& options);

/// Cell k takes input i to o = i s - p + k d, and the outputs are all sites that have a pair.
/// Their grid is (S - 1) s - 2 p + K, as in spconv, whatever the dilation. Waits like
/// `strided_map`.
NF_API GeneratedMap transposed_map(const Context& ctx, const TensorView& coordinates,
                                   const KernelMapOptions& options);

}  // namespace nearfield
