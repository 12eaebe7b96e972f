#pragma once

// The typed table of kernels that every back end fills in, made of one table for each subject.
// Arguments have passed the checks in src/ops: they are on the context's device, and row-major
// unless an entry says otherwise. Results may be the caller's memory, which is only aligned for its
// dtype.

#include "core/kernels/arrays.h"
#include "core/kernels/boxes.h"
#include "core/kernels/conv.h"
#include "core/kernels/curves.h"
#include "core/kernels/grouping.h"
#include "core/kernels/indexing.h"
#include "core/kernels/lists.h"
#include "core/kernels/ragged.h"
#include "core/kernels/sampling.h"
#include "core/kernels/search.h"
#include "core/kernels/voxels.h"
#include "core/segment_ops.h"
#include "core/voxel_conv_ops.h"

namespace nearfield {

struct OpTable : ArrayKernels,
                 ListKernels,
                 SearchKernels,
                 SamplingKernels,
                 GroupingKernels,
                 ConvKernels,
                 IndexingKernels,
                 VoxelKernels,
                 RaggedKernels,
                 BoxKernels,
                 CurveKernels {
  // These are filled in from translation units of their own.
  VoxelConvOps voxel_conv{};
  SegmentOps segments{};
};

}  // namespace nearfield
