#pragma once

#include "nearfield/export.h"
#include "nearfield/tensor.h"

// Only declared, so that this header mixes with any copy of dlpack.h.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace nearfield {

/// Shares the producer's memory, and calls its deleter when the last copy of the result is gone.
/// Throws, leaving `managed` with the caller, for another major version, a device other than CPU,
/// CUDA or oneAPI, a type that nearfield lacks, or fields that describe no array.
NF_API Tensor from_dlpack(DLManagedTensorVersioned* managed);
NF_API Tensor from_dlpack(DLManagedTensor* managed);

/// Shares the tensor's memory until the result's deleter is called. Orders no streams.
NF_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

/// The same in the struct from before DLPack 1.0, which cannot mark memory as read-only: throws
/// ValueError for such a tensor.
NF_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

}  // namespace nearfield
