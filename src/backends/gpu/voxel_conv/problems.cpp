#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

UnitRows unit_rows(Executor& exec, const TensorView& tensor, Scratch<uint16_t>& memory) {
  const int64_t row_bytes = tensor.shape(1) * tensor.dtype().itemsize;
  if ((row_bytes | reinterpret_cast<uintptr_t>(tensor.data())) % kUnitBytes == 0) {
    return {static_cast<const char*>(tensor.data()), static_cast<int>(row_bytes)};
  }
  const int64_t width = row_bytes / 2;
  const int64_t padded = ceil_div(row_bytes, kUnitBytes) * (kUnitBytes / 2);
  memory = exec.scratch<uint16_t>(tensor.shape(0) * padded);
  const auto* from = static_cast<const uint16_t*>(tensor.data());
  uint16_t* to = memory.get();
  exec.for_each("pad_rows", tensor.shape(0) * padded, [=] NF_HD(int64_t i) {
    to[i] = i % padded < width ? from[((i / padded) * width) + (i % padded)] : 0;
  });
  return {reinterpret_cast<const char*>(to), static_cast<int>(2 * padded)};
}

ConvProblem ConvProblem::of(Executor& exec, const VoxelConvArgs& args, const TensorView& out,
                            Scratch<uint16_t>& padded) {
  const void* residual = args.residual ? args.residual->data() : nullptr;
  const auto addresses =
      reinterpret_cast<uintptr_t>(out.data()) | reinterpret_cast<uintptr_t>(residual);
  return {.features = unit_rows(exec, args.features, padded),
          .filter = {},
          .table = voxel::TableView::of(*args.table),
          .epilogue = voxel::Epilogue<float>::of(args),
          .residual = residual,
          .out = out.data(),
          .out_channels = static_cast<int>(out.shape(1)),
          .whole_units = out.shape(1) % 8 == 0 && addresses % kUnitBytes == 0};
}

GradientProblem GradientProblem::of(Executor& exec, const VoxelFilterGradientArgs& args,
                                    const TensorView& out, Scratch<uint16_t> (&padded)[2]) {
  return {.features = unit_rows(exec, args.features, padded[0]),
          .gradients = unit_rows(exec, args.out_gradient, padded[1]),
          .lists = voxel::PairsView::of(args, out.shape(0)),
          .rows = smaller(args.features.shape(0), args.out_gradient.shape(0))};
}

}  // namespace nearfield::gpu
