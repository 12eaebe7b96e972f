"""Small programs of `nf.` calls, which PyTorch's and JAX's compilers trace.

Each takes the arrays of `arrays_for`, and returns a list of arrays. What they give when simply
called is checked against references by the tests of each op.
"""

import importlib

import numpy as np
import torch

import nearfield as nf


def arrays_for(size, seed=0):
    """Points [size, 3], queries [size // 2 + 1, 3], features [size, 4], filters and a box."""
    rng = np.random.default_rng([size, seed])
    shapes = (size, 3), (size // 2 + 1, 3), (size, 4), (2, 2, 2, 4, 5)
    box = np.eye(3) + 0.1 * rng.random((3, 3))
    return [np.float32(x) for x in (*map(rng.random, shapes), box)]


def parts(found):
    arrays = [found.indices, found.distances, found.shifts]
    if isinstance(found, nf.Neighbors):
        arrays += [found.splits, found.counts, found.overflow]
    return [array for array in arrays if array is not None]


def namespace_of(array):
    return torch if isinstance(array, torch.Tensor) else array.__array_namespace__()


def constant(array):
    if isinstance(array, torch.Tensor):
        return array.detach()
    return importlib.import_module("jax").lax.stop_gradient(array)


def two_of(array):
    """A dense batch of the array and its half."""
    return namespace_of(array).stack([array, array / 2])


def nearest(points, queries, features, filters, box):
    splits = [0, 9, points.shape[0]]
    own = nf.knn(points, k=3, point_splits=splits, exclude_self=True, metric="linf")
    limited = nf.knn(points, queries, k=4, max_radius=queries[:, 0] / 2, index_dtype="int32")
    return [*parts(own), *parts(limited), nf.pair_vectors(points, queries, limited)]


def periodic(points, queries, features, filters, box):
    splits, boxes = [0, 9, points.shape[0]], two_of(box)
    options = {"box": boxes, "periodic": (True, False, True), "point_splits": splits}
    found = nf.radius_search(points, radius=0.3, capacity=900, sort="distance", **options)
    listed = nf.knn(points, queries, k=2, box=[1, 2, 1], squared=True)
    return [*parts(found), nf.pair_vectors(points, None, found, box=boxes), *parts(listed)]


def mixed_systems(points, queries, features, filters, box):
    options = {"box": two_of(box), "point_splits": [0, 9, points.shape[0]], "sort": "index"}
    flags = [[True, False, True], [False, True, True]]
    wide = nf.radius_search(points, radius=0.3, capacity=900, periodic=flags, **options)
    return parts(nf.pairs_within(points, None, wide, radius=0.25, capacity=700, box=options["box"]))


def set_abstraction(points, queries, features, filters, box):
    points, features = two_of(points), two_of(features)
    picks = nf.farthest_point_sample(points, points.shape[1] // 4, start=[1, 2])
    centres = nf.gather(points, picks)
    balls, counts = nf.ball_query(
        points, centres, radius=0.2, nsample=5, pad=-1, return_counts=True
    )
    groups = nf.gather(features, balls, fill=0.5)
    found = nf.knn(centres, points, k=3)
    back = nf.interpolate(groups[:, :, 0], found.indices, found.distances)
    return [picks, balls, counts, groups, back]


def continuous(points, queries, features, filters, box):
    found = nf.radius_search(points, queries, radius=0.3, capacity=700, return_distances=False)
    options = {"extent": 0.6, "window": "poly6"}
    down = nf.continuous_conv(
        features, filters, points, queries, found, inp_importance=points[:, 0], **options
    )
    back = found.transpose()
    options |= {"align_corners": False, "offset": (0.1, 0, 0), "normalize": True}
    up = nf.continuous_conv_transpose(down[:, 1:], filters, queries, points, back, **options)
    return [down, up, *parts(back), found.query_indices()]


def sparse(points, queries, features, filters, box):
    found = nf.knn(two_of(points), two_of(queries), k=3, return_distances=False)
    cells = found.indices.reshape(-1) % 8
    dense = nf.sparse_conv(two_of(features), filters, found, cells)
    searched = nf.radius_search(points, radius=0.2, capacity=400, strict=True)
    own = nf.Neighbors(searched.indices, searched.splits)
    weights = 1 / (1 + searched.distances)
    return [
        dense,
        nf.sparse_conv_transpose(
            features, filters, own, own.indices % 8, neighbors_importance=weights, normalize=True
        ),
    ]


def unknown_sizes(points, queries, features, filters, box):
    found = nf.radius_search(points, queries, radius=0.3, max_neighbors=6)
    out = nf.continuous_conv(
        features, filters, points, queries, found, extent=0.6, neighbors_importance=found.distances
    )
    kept = nf.nms(queries[:, [0, 1, 0, 1, 2]], queries[:, 0], 0.1)
    return [*parts(found), out, nf.nonzero(features > 0.5), *parts(found.transpose()), kept]


def indexing(points, queries, features, filters, box):
    rows, count = nf.nonzero(points[:, 0] > 0.5, capacity=4)
    target = 2 * features.detach()
    nf.index_set(target, ([1, 1], slice(None, 2)), [[0.1], [0.2]], accumulate=True)
    nf.index_set(target, (rows[0], -1), 7)
    return [
        count,
        target,
        nf.index_get(features, (rows.T, slice(None, 0, -2))),
        nf.index_get(filters, (1, slice(None), None, [0, 1, 1], ...)),
        nf.index_get(features, points[:, 1] > 0.5),
        nf.index_get(points, slice(queries.shape[0], -1)),
    ]


def voxels(points, queries, features, filters, box):
    splits, size = [0, 9, points.shape[0]], box.detach()[0] / 4 + 0.2
    fixed = nf.voxelize(points, size, bounds=(0.1, [1, 1, 0.9]), capacity=9, index_dtype="int32")
    listed = nf.voxelize(points, 0.4, origin=0.1, point_splits=splits, max_points=2)
    pooled = nf.voxel_pool(points, 0.4, features=features, position="nearest", reduce="max")
    means = nf.grid_subsample(points, 0.4, features=features, labels=fixed.point_voxels)
    return [
        *fixed,
        *listed,
        *[*pooled][:2],
        *[*means][:3],
        nf.ragged_sum(features, listed.splits),
        nf.ragged_to_dense(features, splits, 10, fill=2),
    ]


def fixed_indexing(points, queries, features, filters, box):
    rows, count = nf.nonzero(points[:, 0] > 0.5, capacity=4)
    index, target = ([1, 1], slice(None, 2)), constant(features)
    target = nf.index_set(target, index, [[0.1], [0.2]], accumulate=True, inplace=False)
    return [
        count,
        nf.index_set(target, (rows[0], -1), 0.1, accumulate=True, inplace=False),
        nf.index_get(features, (rows.T, slice(None, 0, -2))),
        nf.index_get(filters, (1, slice(None), None, [0, 1, 1], ...)),
        nf.index_get(points, slice(queries.shape[0], -1)),
    ]


def fixed_voxels(points, queries, features, filters, box):
    splits, size = [0, 9, points.shape[0]], constant(box)[0] / 4 + 0.2
    found = nf.voxelize(points, size, bounds=(0.1, [1, 1, 0.9]), point_splits=splits, capacity=40)
    options = {"features": features, "capacity": 35}
    largest = nf.voxel_pool(points, 0.4, position="nearest", reduce="max", **options)
    means = nf.grid_subsample(
        points,
        0.4,
        labels=nf.voxelize(points, 0.7, capacity=9, index_dtype="int32").point_voxels,
        **options,
    )
    return [
        *found,
        # PyTorch 2.6 cannot slice a named tuple.
        *[*largest][:2],
        *[*nf.voxel_pool(points, 0.3, features=features, capacity=5)][:2],
        *[*means][:3],
        nf.ragged_sum(features, found.splits),
        nf.ragged_to_dense(features, splits, 10, fill=2),
    ]


def detection(points, queries, features, filters, box):
    places = constant(points)
    boxes = constant(namespace_of(points).concatenate([queries, queries, queries[:, :1]], 1))
    shapes = nf.geometric_features(places, k=5, features=["normal", "neighbors"], orient=(0, 0, 9))
    return [
        nf.box_iou(boxes, boxes[:3]),
        nf.nms(boxes, queries[:, 0], 0.1, capacity=6),
        *nf.points_in_boxes(places, boxes, 3),
        *nf.roi_pool(places, features, boxes, 3),
        *nf.trilinear_corners(places, 2),
        nf.devoxelize(filters[..., 0], places),
        *shapes.values(),
        *nf.m3c2(
            places, constant(queries), normal_radius=9, cylinder_radius=9, max_distance=9
        ).values(),
    ]


def box_heads(points, queries, features, filters, box):
    places, cells = constant(points), cells_of(points)
    boxes = namespace_of(points).concatenate([queries, queries + 0.5, queries[:, :1]], 1)
    table = cells[:4].reshape(2, 2, 2, 2)
    return [
        nf.box_iou(boxes, boxes[:3] + 0.1),
        nf.box_iou(boxes, 0.9 * boxes, aligned=True, intersection=True),
        nf.containing_box(places, constant(boxes)),
        nf.roi_aware_pool(places, features, constant(boxes[:3]), 2, capacity=30),
        nf.voxel_query(places, places, cells, table, reach=1, radius=0.5, nsample=2),
    ]


def segments(points, queries, features, filters, box):
    cells, splits = cells_of(points), [0, 9, points.shape[0]]
    groups = {"ids": cells[:, 1], "num_segments": 5}
    means = nf.segment_reduce(features, "mean", splits=splits)
    return [
        *nf.segment_reduce(features, "max", return_positions=True, **groups),
        nf.segment_reduce(points, "prod", **groups),
        nf.segment_reduce(features, "logsumexp", splits=splits),
        nf.segment_softmax(features, **groups),
        nf.segment_expand(means, splits=splits, num_rows=points.shape[0]),
        nf.segment_ranks(**groups),
        nf.curve_codes(cells, "morton", bits=2, batch_size=2),
        nf.curve_order(cells[:, 1:], index_dtype="int32"),
    ]


def cells_of(points):
    xp = namespace_of(points)
    cells = xp.concatenate([points[:, :1] * 2, points * 4], 1)
    return constant(cells).int() if xp is torch else cells.astype("int32")


def voxel_layers(points, features, filters, capacity):
    sites, matrices = cells_of(points), filters.reshape(8, 4, 5)
    grid = {"shape": (4, 4, 4), "batch_size": 2}
    same = nf.submanifold_map(sites, kernel_size=(1, 1, 3), **grid)
    epilogue = {"scale": filters[0, 0, 0, 0], "bias": filters[1, 1, 1, 1], "negative_slope": 0.1}
    hidden = nf.voxel_conv(features, matrices[:3], same, **epilogue)
    down = nf.strided_map(sites, kernel_size=2, stride=2, capacity=capacity, **grid)
    coarse = nf.kernel_pool(hidden[:, 1:], down) + nf.kernel_pool(features, down, reduce="mean")
    back = nf.voxel_conv(coarse, matrices, down.inverse(), residual=hidden)
    up = nf.transposed_map(down.coordinates, kernel_size=2, stride=2, capacity=capacity)
    return [hidden, back, up.coordinates, nf.voxel_conv(coarse, matrices, up)]


def fixed_sparse_voxels(points, queries, features, filters, box):
    return voxel_layers(points, features, filters, capacity=14)


def sparse_voxels(points, queries, features, filters, box):
    return voxel_layers(points, features, filters, capacity=None)


FIXED_SHAPES = [
    nearest,
    periodic,
    set_abstraction,
    continuous,
    sparse,
    fixed_indexing,
    fixed_voxels,
    detection,
    fixed_sparse_voxels,
    box_heads,
    segments,
    mixed_systems,
]
ALL = [*FIXED_SHAPES, unknown_sizes, indexing, voxels, sparse_voxels]
