#pragma once

// The entries that both GPU back ends put into their tables.

#include "core/op_table.h"

namespace nearfield::gpu {

/// Tuned entries hand it the cases that they do not cover.
const OpTable& portable_table();
SearchKernels portable_search_kernels();
ConvPasses portable_conv_table();
VoxelConvOps portable_voxel_conv_table();
SegmentOps segment_table();

/// The portable table with the entries below. Each back end adds its convolutions.
OpTable shared_table();

Neighbors tuned_radius_search(const Context& ctx, const RadiusSearchArgs& args);
void tuned_knn(const Context& ctx, const SelectArgs& args);
void tuned_ball_query(const Context& ctx, const SelectArgs& args);
Neighbors tuned_periodic_radius_search(const Context& ctx, const RadiusSearchArgs& args);
void tuned_periodic_knn(const Context& ctx, const SelectArgs& args);
Neighbors tuned_pairs_within(const Context& ctx, const PairVectorsArgs& pairs,
                             const RadiusSearchOptions& options);

// What the first three hand points with more than three coordinates to.
Neighbors wide_radius_search(const Context& ctx, const RadiusSearchArgs& args);
void wide_select(const Context& ctx, const SelectArgs& args);

void tuned_farthest_point_sample(const Context& ctx, const SampleArgs& args, const TensorView& out);
void tuned_curve_order(const Context& ctx, const CurveArgs& args, const TensorView& out);

Tensor tuned_nonzero(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed);
bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check);
bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check);

SiteBox tuned_bounding_box(const Context& ctx, const TensorView& coordinates);
NewSites tuned_new_sites(const Context& ctx, const TensorView& inputs, const KernelGeometry& kernel,
                         const SiteBox& bounds, std::optional<int64_t> capacity);
void tuned_fill_map(const Context& ctx, const TensorView& inputs, const TensorView& outputs,
                    const KernelGeometry& kernel, const KernelMapParts& map);

}  // namespace nearfield::gpu
