"""What holds for all ops: any strides give the same result, and no points an empty one."""

import numpy as np
import pytest
import torch
from index_cases import assert_same, place

import nearfield as nf

LAYOUTS = {
    "reversed": lambda x: x[::-1].copy()[::-1],
    "transposed": np.asfortranarray,
    "every other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
}


def arrays_for(rng, size):
    shapes = {"points": (size, 3), "features": (size, 4), "boxes": (9, 7), "scores": (9,)}
    shapes |= {"filters": (2, 2, 2, 4, 5), "grid": (3, 3, 3, 4), "weights": (size, 2)}
    shapes |= {"cube": (8, 4, 5)}
    arrays = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    return arrays | {
        "indices": rng.integers(0, max(size, 1), (size, 2)),
        "sites": rng.integers(0, 9, (size, 4), np.int32),
        "splits": np.array([0, size // 3, size // 3, size]),
    }


def searches(points, splits, **_):
    found = nf.radius_search(points, radius=0.2, point_splits=splits, sort="index")
    nearest = nf.knn(points, points, k=3)
    balls = nf.ball_query(points, points, radius=0.2, nsample=4)
    vectors = nf.pair_vectors(points, points, nearest)
    near = nf.pairs_within(points, points, found, radius=0.1).indices
    return [found.indices, found.splits, nearest.indices, nearest.distances, balls, vectors, near]


def sampling(points, **_):
    return [nf.farthest_point_sample(points, points.shape[0] // 2)]


def grouping(features, indices, weights, **_):
    return [nf.gather(features, indices), nf.interpolate(features, indices, weights)]


def convolutions(points, features, filters, **_):
    found = nf.radius_search(points, radius=0.3)
    ops = nf.continuous_conv, nf.continuous_conv_transpose
    return [op(features, filters, points, points, found, extent=0.6) for op in ops]


def geometry(points, **_):
    change = nf.m3c2(points, points, normal_radius=2, cylinder_radius=2, max_distance=3)
    return [*nf.geometric_features(points, k=6).values(), *change.values()]


def voxels(points, features, splits, **_):
    return [
        *nf.voxelize(points, 0.3, point_splits=splits),
        *nf.voxel_pool(points, 0.3, features=features)[:2],
        *nf.voxel_pool(points, 0.3, features=features, position="nearest", reduce="max")[:2],
        *nf.grid_subsample(points, 0.3, features=features)[:2],
    ]


def sparse_voxels(sites, features, cube, **_):
    down = nf.strided_map(sites, kernel_size=2, stride=2)
    return [down.coordinates, nf.voxel_conv(features, cube, down), nf.kernel_pool(features, down)]


def ragged(features, splits, **_):
    return [nf.ragged_sum(features, splits), nf.ragged_to_dense(features, splits, 5)]


def segments(features, splits, sites, **_):
    groups = {"ids": sites[:, 0], "num_segments": 9}
    largest = nf.segment_reduce(features, "max", splits=splits, return_positions=True)
    return [
        *largest,
        nf.segment_reduce(features, "mean", **groups),
        nf.segment_softmax(features, **groups),
        nf.segment_expand(largest[0], splits=splits),
        nf.segment_ranks(**groups),
        nf.curve_codes(sites, batch_size=9),
        nf.curve_order(sites, batch_size=9),
    ]


def detection(points, features, boxes, scores, **_):
    return [
        nf.box_iou(boxes, boxes),
        nf.nms(boxes, scores, 0.1),
        *nf.points_in_boxes(points, boxes, 3),
        *nf.roi_pool(points, features, boxes, 3),
        nf.containing_box(points, boxes),
        nf.roi_aware_pool(points, features, boxes, 2),
    ]


def trilinear(points, grid, **_):
    return [nf.devoxelize(grid, points), *nf.trilinear_corners(points, 3)]


PROGRAMS = [searches, sampling, grouping, convolutions, geometry, voxels, sparse_voxels, ragged]
every_program = pytest.mark.parametrize("program", [*PROGRAMS, segments, detection, trilinear])


@every_program
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_give_the_result_of_a_copy(any_device, rng, program, layout):
    arrays = arrays_for(rng, 200)
    views = {name: place(any_device, LAYOUTS[layout](x)) for name, x in arrays.items()}
    expected = program(**any_device.put_all(arrays))
    for found, result in zip(program(**views), expected, strict=True):
        assert_same(any_device, found, any_device.get(result))


@every_program
def test_no_points_give_results_of_the_usual_form(any_device, rng, program):
    """The length of an axis stays, or else it is one that counts points, voxels or pairs."""
    full, other, none = (program(**any_device.put_all(arrays_for(rng, n))) for n in (9, 300, 0))
    for results in zip(full, other, none, strict=True):
        few, many, empty = map(any_device.get, results)
        assert (empty.dtype, empty.ndim) == (many.dtype, many.ndim)
        for lengths in zip(few.shape, many.shape, empty.shape, strict=True):
            assert lengths[2] == lengths[0] if lengths[0] == lengths[1] else lengths[2] <= 9
        assert np.isfinite(empty).all()


@pytest.mark.parametrize(
    "program",
    [grouping, convolutions, voxels, sparse_voxels, ragged, segments, detection, trilinear],
)
def test_no_points_give_gradients_of_zero(torch_device, rng, program):
    arrays = {name: torch.tensor(x, device=torch_device) for name, x in arrays_for(rng, 0).items()}
    leaves = [arrays[name].requires_grad_() for name in ("features", "filters", "grid", "cube")]
    total = sum(result.sum() for result in program(**arrays) if result.requires_grad)
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True)
    for gradient, leaf in zip(gradients, leaves, strict=True):
        assert torch.equal(gradient, torch.zeros_like(leaf))
