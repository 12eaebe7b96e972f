"""Each point's offset from the centroid of its neighbours, as a search and a convolution."""

import numpy as np

import nearfield as nf


def find_neighbors(points: nf.Tensor, radius: float) -> nf.Neighbors:
    return nf.radius_search(
        points, radius=radius, exclude_self=True, return_distances=False, index_dtype="int32"
    )


def centroid_offsets(points: nf.Tensor, neighbors: nf.Neighbors, radius: float) -> nf.Tensor:
    """[N, 3] float32: a point minus the mean of its neighbours, or zero if it has none.

    Trilinear interpolation reproduces a linear function exactly. So a filter that holds -d at the
    eight corners d of its cube gives -d for any neighbour at d, and `normalize` takes the mean.
    """
    z, y, x = np.meshgrid(*[[-radius, radius]] * 3, indexing="ij")
    filters = -np.stack([x, y, z], axis=-1).reshape(2, 2, 2, 1, 3).astype(np.float32)
    ones = np.ones((points.shape[0], 1), np.float32)
    offsets: nf.Tensor = nf.continuous_conv(
        nf.asarray(ones, device=points.device),
        nf.asarray(filters, device=points.device),
        points,
        points,
        neighbors,
        extent=2 * radius,
        coordinate_mapping="identity",
        interpolation="linear",
        align_corners=True,
        normalize=True,
    )
    return offsets
