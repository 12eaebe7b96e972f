#pragma once

// What XLA can call. Each has the name and the arguments of a primitive in python/nearfield.

#include "xla/call.h"

namespace nearfield::xla {

void run_knn(const Call& call);
void run_radius_search(const Call& call);
void run_ball_query(const Call& call);
void run_farthest_point_sample(const Call& call);

void run_make_neighbors(const Call& call);
void run_query_indices(const Call& call);
void run_transpose(const Call& call);
void run_gather(const Call& call);
void run_interpolate(const Call& call);
void run_spread_rows(const Call& call);
void run_dot_rows(const Call& call);
void run_pair_vectors(const Call& call);

/// These also run the transposed op and the backward pass of either.
void run_continuous_conv(const Call& call);
void run_sparse_conv(const Call& call);

}  // namespace nearfield::xla
