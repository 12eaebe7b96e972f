#pragma once

// The whole public interface. It needs no CUDA, SYCL or framework header.

#include "nearfield/ball_query.h"
#include "nearfield/context.h"
#include "nearfield/conv.h"
#include "nearfield/copy.h"
#include "nearfield/device.h"
#include "nearfield/dlpack.h"
#include "nearfield/dtype.h"
#include "nearfield/error.h"
#include "nearfield/grouping.h"
#include "nearfield/indexing.h"
#include "nearfield/knn.h"
#include "nearfield/neighbors.h"
#include "nearfield/sampling.h"
#include "nearfield/search.h"
#include "nearfield/spatial_index.h"
#include "nearfield/tensor.h"
