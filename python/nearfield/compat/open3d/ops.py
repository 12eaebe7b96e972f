"""`open3d.ml.torch.ops`. Bad arguments raise RuntimeError."""

from nearfield.compat.open3d._conv_ops import (
    continuous_conv,
    continuous_conv_transpose,
    invert_neighbors_list,
    sparse_conv,
    sparse_conv_transpose,
)
from nearfield.compat.open3d._point_ops import (
    ball_query,
    furthest_point_sampling,
    nms,
    roi_pool,
    three_interpolate,
    three_interpolate_grad,
    three_nn,
)
from nearfield.compat.open3d._search_ops import (
    build_spatial_hash_table,
    fixed_radius_search,
    knn_search,
    radius_search,
)
from nearfield.compat.open3d._voxel_ops import (
    ragged_to_dense,
    reduce_subarrays_sum,
    trilinear_devoxelize_backward,
    trilinear_devoxelize_forward,
    voxel_pooling,
    voxelize,
)

__all__ = [
    "ball_query",
    "build_spatial_hash_table",
    "continuous_conv",
    "continuous_conv_transpose",
    "fixed_radius_search",
    "furthest_point_sampling",
    "invert_neighbors_list",
    "knn_search",
    "nms",
    "radius_search",
    "ragged_to_dense",
    "reduce_subarrays_sum",
    "roi_pool",
    "sparse_conv",
    "sparse_conv_transpose",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
    "trilinear_devoxelize_backward",
    "trilinear_devoxelize_forward",
    "voxel_pooling",
    "voxelize",
]
