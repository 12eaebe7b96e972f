#pragma once

// A checked call, packed for the back end and seen from either end of its pairs.

#include <optional>

#include "core/op_table.h"
#include "ops/conv/call.h"
#include "ops/prepare.h"

namespace nearfield {

/// Which of its two lists a pass walks.
enum class GroupedBy : uint8_t { output, input };

class PackedConv {
 public:
  /// Checks the values of the call's tensors, if it asks for that. Only one that `keeps_order` may
  /// be asked for it.
  PackedConv(const Checker& check, const ConvCall& call, bool keeps_order = false);
  PackedConv(const PackedConv&) = delete;
  PackedConv& operator=(const PackedConv&) = delete;

  /// Of the sums.
  [[nodiscard]] DType dtype() const { return compute_dtype(by_output_.features.dtype()); }

  /// Whether the result and all gradients are zero for lack of pairs or channels. The members below
  /// are only for calls that are not.
  [[nodiscard]] bool trivial() const;

  /// The list whose rows own the extents and normalizers.
  [[nodiscard]] GroupedBy centres() const {
    return by_output_.transposed ? GroupedBy::input : GroupedBy::output;
  }

  /// The call as it is. Grouped by input, it is its counterpart on the transposed list, in which
  /// inputs and outputs change places; features and filters are left as they are.
  const ConvArgs& args(GroupedBy list);

  /// The same for a reader of the pairs alone: the features may still be as the caller gave them.
  const ConvArgs& pairs(GroupedBy list);

  /// The arguments without `normalize`, whose effect is folded into the importance of the centres.
  ConvArgs folded(GroupedBy list);
  ConvArgs folded_pairs(GroupedBy list);

  /// The slot in the caller's list of each pair, or nothing for the caller's list itself.
  std::optional<Tensor> order(GroupedBy list);

 private:
  void pack_options(const ConvCall& call);
  void pack_kernel_index(const ConvCall& call);
  ConvArgs group_by_input();

  const Checker* check_;
  ContinuousConvOptions unnormalized_;
  ConvArgs by_output_;
  std::optional<ConvArgs> by_input_;
  std::optional<Tensor> order_;
  std::optional<Tensor> normalized_importance_;
  bool keeps_order_;
};

/// A view of `tensor` with its last two axes exchanged.
TensorView swap_channels(const TensorView& tensor);

/// The same in row-major memory of its own.
Tensor swapped_copy(const Context& ctx, const TensorView& tensor);

/// Writes `source` to the row-major `target`, which may have any floating-point dtype.
void deliver(const Context& ctx, const TensorView& source, const TensorView& target);

}  // namespace nearfield
