// Brings rows and filters into the forms that the kernels read.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "backends/cuda/tf32.cuh"
#include "backends/cuda/voxel_conv/launches.cuh"
#include "backends/cuda/voxel_conv/tile_order.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 256;

/// The bits of a stored weight as a factor of this type, which has the same size or half of it.
template <class Bits, class Stored>
__device__ Bits factor_of(Stored weight, Factors factors) {
  if constexpr (sizeof(Bits) < sizeof(Stored)) {
    return factors == Factors::float16 ? __half_as_ushort(__float2half_rn(weight))
                                       : __bfloat16_as_ushort(__float2bfloat16_rn(weight));
  } else {
    return sizeof(Bits) == 4 && factors == Factors::tf32 ? rounded_to_tf32(weight) : weight;
  }
}

/// A block's threads are consecutive units of one chunk of one cell. The first block orders the
/// tiles instead.
template <class Bits, class Stored>
__global__ void __launch_bounds__(kThreads)
    pack_filter_kernel(const voxel::Filters<Stored> filters, int columns, int chunk_units,
                       Factors factors, uint4* packed, const TileOrder order) {
  if (blockIdx.z == 0) {
    if (order.tiles != nullptr && blockIdx.x == 0 && blockIdx.y == 0) {
      order_tiles<kThreads>(order);
    }
    return;
  }
  const int64_t cell = blockIdx.z - 1;
  constexpr int kPerUnit = kUnitBytes / sizeof(Bits);
  const auto item = static_cast<int>((blockIdx.x * kThreads) + threadIdx.x);
  const int column = item / chunk_units;
  if (column >= columns) return;
  const int unit = (item % chunk_units) ^ (chunk_units == 8 ? column % 8 : 0);
  const auto first = static_cast<int>((blockIdx.y * chunk_units) + unit) * kPerUnit;
  // Lane t of a quad holds the columns 8 j + 2 t and the next, for j below 4.
  const int channel = (column & ~0x1e) | ((column & 0x6) << 2) | ((column & 0x18) >> 2);
  std::array<Bits, kPerUnit> values;
#pragma unroll
  for (int i = 0; i < kPerUnit; ++i) {
    values[i] = factor_of<Bits>(filters(cell, first + i, channel), factors);
  }
  const int64_t chunk = (cell * gridDim.y) + blockIdx.y;
  packed[(chunk * columns * chunk_units) + item] = bits_as<uint4>(values);
}

}  // namespace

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
  exec.for_each("pad_rows", tensor.shape(0) * padded, [=] __device__(int64_t i) {
    to[i] = i % padded < width ? from[((i / padded) * width) + (i % padded)] : 0;
  });
  return {reinterpret_cast<const char*>(to), static_cast<int>(2 * padded)};
}

PackedFilter pack_filter(Executor& exec, const TensorView& filters, Factors factors,
                         int chunk_bytes, int column_multiple, Scratch<uint4>& memory,
                         const TileOrder& order) {
  const int64_t cells = filters.shape(0);
  const auto chunks = static_cast<int>(ceil_div(filters.shape(1) * bytes_of(factors), chunk_bytes));
  const auto columns =
      static_cast<int>(ceil_div(filters.shape(2), column_multiple)) * column_multiple;
  const int chunk_units = chunk_bytes / kUnitBytes;
  memory = exec.scratch<uint4>(cells * chunks * columns * chunk_units);
  const LaunchShape shape{
      dim3(blocks_for(columns * chunk_units, kThreads), chunks, static_cast<unsigned>(1 + cells)),
      kThreads};
  const auto launch = [&]<class Bits, class Stored>(Bits, Stored) {
    exec.launch("pack_filter", pack_filter_kernel<Bits, Stored>, shape,
                voxel::Filters<Stored>::of(filters), columns, chunk_units, factors, memory.get(),
                order);
  };
  if (bytes_of(factors) == 4) {
    launch(uint32_t{}, uint32_t{});
  } else if (filters.dtype() == float32) {
    launch(uint16_t{}, float{});
  } else {
    launch(uint16_t{}, uint16_t{});
  }
  return {reinterpret_cast<const char*>(memory.get()), chunks, columns};
}

}  // namespace nearfield::gpu
