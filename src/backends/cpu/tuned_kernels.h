#pragma once

// The tuned ops, for the instruction set of the one translation unit that includes this.

#include "backends/cpu/conv/continuous_conv.h"
#include "backends/cpu/conv/filter_gradient.h"
#include "backends/cpu/conv/pair_responses.h"
#include "backends/cpu/features/entry.h"
#include "backends/cpu/indexing/nonzero.h"
#include "backends/cpu/indexing/rows.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/sampling/farthest.h"
#include "backends/cpu/search/entry.h"
#include "backends/cpu/voxel_conv/entry.h"

namespace nearfield::cpu::NF_ISA {

inline OpTable tuned_kernels() {
  OpTable ops = portable_kernels();
  add_search_kernels(ops);
  add_feature_kernels(ops);
  ops.farthest_point_sample = farthest_point_sample;
  ops.continuous_conv = continuous_conv;
  ops.conv.transpose_list = transpose_list;
  ops.conv.filter_gradient = filter_gradient;
  ops.conv.pair_responses = pair_responses;
  ops.nonzero = nonzero_by<Executor, NonzeroPasses>;
  ops.get_rows = get_rows;
  ops.set_rows = set_rows;
  ops.add_rows = add_rows;
  ops.voxel_conv = voxel_conv_entry();
#if defined(NF_COMPILE_AVX2) || defined(NF_COMPILE_AVX512)
  ops.segments = avx2_segment_kernels();
#endif
  return ops;
}

}  // namespace nearfield::cpu::NF_ISA
