"""The ops of `open3d.ml.torch` and `open3d.ml.contrib`."""

import golden
import numpy as np
import pytest
import reference
import search_reference
import torch
from checks import assert_close, assert_equal
from clouds import cloud, on_x_axis

import nearfield as nf
from nearfield.compat.open3d import contrib, ops

OFF = torch.empty(0)


def on(device, value):
    return torch.tensor(value, device=device) if isinstance(value, np.ndarray) else value


def host(tensor):
    return tensor.detach().cpu().numpy()


def golden_cases(shared, op, device):
    for case in golden.cases(shared, op):
        expected = {name: case.pop(name) for name in list(case) if name.startswith("expected")}
        yield {name: on(device, value) for name, value in case.items()}, expected


@pytest.mark.parametrize(
    "op", ["continuous_conv", "continuous_conv_transpose", "sparse_conv", "sparse_conv_transpose"]
)
def test_golden_convolutions(torch_device, shared, op):
    for arguments, expected in golden_cases(shared, op, torch_device):
        gradient = arguments.pop("out_grad")
        trained = {name: arguments[name].requires_grad_() for name in ("filters", "inp_features")}
        out = getattr(ops, op)(**arguments)
        out.backward(gradient)
        found = {f"expected_{name}_grad": tensor.grad for name, tensor in trained.items()}
        for name, value in expected.items():
            assert_close(host((found | {"expected": out})[name]), value)


@pytest.mark.parametrize("op", ["voxelize", "roi_pool", "nms"])
def test_golden_values_that_are_exact(torch_device, shared, op):
    for arguments, expected in golden_cases(shared, op, torch_device):
        found = getattr(ops, op)(**arguments)
        for name, value in expected.items():
            field = name.removeprefix("expected").lstrip("_")
            assert_equal(host(getattr(found, field) if field else found), value)


def test_golden_voxel_pooling(torch_device, shared):
    for arguments, expected in golden_cases(shared, "voxel_pooling", torch_device):
        gradient = arguments.pop("out_grad", None)
        features = arguments["features"].requires_grad_(gradient is not None)
        positions, pooled = ops.voxel_pooling(**arguments)
        order = np.lexsort(np.floor(host(positions) / arguments["voxel_size"]).T[::-1])
        assert_close(host(positions[order]), expected["expected_pooled_positions"])
        assert_close(host(pooled[order]), expected["expected_pooled_features"])
        assert pooled.dtype == features.dtype
        if gradient is not None:
            pooled[order].backward(gradient)
            assert_close(host(features.grad), expected["expected_features_grad"])


@pytest.mark.parametrize("op", ["iou_bev", "iou_3d"])
def test_golden_overlaps(any_device, shared, op):
    iou = getattr(contrib, f"{op}_{any_device.name.partition(':')[0]}")
    for case in golden.cases(shared, op):
        expected = case.pop("expected")
        assert_close(iou(**case), expected)


def rows_by_index(indices, splits, distances):
    order = np.lexsort((indices, np.repeat(np.arange(len(splits) - 1), np.diff(splits))))
    return indices[order], splits, distances[order]


@pytest.mark.parametrize("op", ["knn_search", "radius_search", "fixed_radius_search"])
@pytest.mark.parametrize("metric", ["L1", "L2", "Linf"])
@pytest.mark.parametrize("ignore", [False, True])
def test_searches_equal_brute_force(torch_device, rng, op, metric, ignore):
    points, queries = (cloud(rng, (size, 3), "lattice", np.float32) for size in (300, 40))
    queries[2] = points[3]
    splits = {"point_splits": [0, 2, 2, 300], "query_splits": [0, 1, 2, 40]}
    radii = rng.integers(0, 4, 40).astype(np.float32) / 8
    argument, options = {
        "knn_search": (5, {"radius": np.inf, "max_neighbors": 5}),
        "radius_search": (radii, {"radius": radii, "strict": True, "exclude_coincident": ignore}),
        "fixed_radius_search": (0.25, {"radius": 0.25, "exclude_coincident": ignore}),
    }[op]
    indices, rows, distances, *_ = reference.radius_search(
        points, queries, metric=metric.lower(), squared=True, **splits, **options
    )
    if ignore:  # kNN only drops them now
        kept = distances > 0
        indices, rows, distances = indices[kept], np.cumsum([0, *kept])[rows], distances[kept]

    arguments = [on(torch_device, value) for value in (points, queries, argument)]
    arguments += map(torch.tensor, splits.values())
    if op == "fixed_radius_search":
        table = ops.build_spatial_hash_table(arguments[0], 0.25, arguments[3], 1 / 64)
        assert table.hash_table_splits.tolist() == [0, 1, 2, 6]
        arguments += table.hash_table_splits, table.hash_table_index, table.hash_table_cell_splits
    found = getattr(ops, op)(*arguments, 3, metric, ignore, True)
    expected = rows_by_index(indices.astype(np.int32), rows, distances)
    for pair in zip(rows_by_index(*map(host, found)), expected, strict=True):
        assert_equal(*pair)
    bare = getattr(ops, op)(*arguments, torch.int64, metric, ignore)
    assert (bare.neighbors_index.dtype, bare.neighbors_distance.shape) == (torch.int64, (0,))


def test_distances_are_normalised_and_a_negative_radius_counts_as_its_size(torch_device):
    points, radii = on(torch_device, on_x_axis([1, 2])), on(torch_device, np.float32([-2]))
    arguments = points, points[:1] * 0, radii, torch.tensor([0, 2]), torch.tensor([0, 1])
    found = ops.radius_search(*arguments, return_distances=True, normalize_distances=True)
    assert found.neighbors_distance.tolist() == [0.25]
    assert ops.radius_search(*arguments, metric="L1").neighbors_row_splits.tolist() == [0, 0]


def test_inverting_a_list_moves_its_attributes(torch_device):
    indices, splits = np.int32([2, 0, 2, 1]), np.int64([0, 2, 2, 4])
    pairs = on(torch_device, indices), on(torch_device, splits)
    found = ops.invert_neighbors_list(4, *pairs, on(torch_device, np.arange(4.0)[:, None]))
    assert [part.tolist() for part in found] == [
        [0, 2, 0, 2],
        [0, 1, 2, 4, 4],
        [[1], [3], [0], [2]],
    ]
    assert found.neighbors_index.dtype == torch.int32
    assert ops.invert_neighbors_list(4, *pairs, OFF.to(torch_device))[2].shape == (0,)


def test_the_ops_of_pointnet(torch_device, rng):
    points, centres = rng.random((2, 50, 3), np.float32), rng.random((2, 9, 3), np.float32) * 2
    p, c = on(torch_device, points), on(torch_device, centres)
    balls, _ = search_reference.ball_query(points, centres, radius=0.4, nsample=4)
    assert_equal(host(ops.ball_query(p, c, 0.4, 4)), balls.astype(np.int32))
    indices, distances = search_reference.knn(points, centres, k=3, squared=True)
    found = ops.three_nn(c, p)
    assert_equal(host(found.idx), indices.astype(np.int32))
    assert_equal(host(found.dist), distances)
    few = ops.three_nn(c, p[:, :2])
    assert few.dist[..., 2].isinf().all()
    assert not few.idx[..., 2].any()

    features = on(torch_device, rng.random((2, 4, 50), np.float32)).requires_grad_()
    picked = features.take_along_dim(found.idx.flatten(1)[:, None].long(), 2).unflatten(2, (9, 3))
    expected = (picked * found.dist[:, None]).sum(-1)
    torch.testing.assert_close(ops.three_interpolate(features, found.idx, found.dist), expected)
    expected.backward(expected)
    spread = ops.three_interpolate_grad(expected.detach(), found.idx, found.dist, 50)
    torch.testing.assert_close(spread, features.grad)


def test_sampling_repeats_index_0_once_every_position_is_taken(torch_device):
    points = on(torch_device, on_x_axis([0, 1, 1, 5])[None])
    picks = ops.furthest_point_sampling(points, 6)
    assert (picks.tolist(), picks.dtype) == ([[0, 3, 1, 0, 0, 0]], torch.int32)


def test_nms_takes_a_column_of_scores(torch_device):
    boxes = torch.tensor([[0.0, 0, 2, 2, 0], [0, 0, 2, 3, 0], [5, 5, 6, 6, 0]], device=torch_device)
    scores = torch.tensor([[0.2], [0.3], [0.9]], device=torch_device)
    assert ops.nms(boxes, scores, 0.5).tolist() == [2, 1]
    with pytest.raises(RuntimeError, match="scores"):
        ops.nms(boxes, scores.expand(3, 2), 0.5)


def test_ragged_ops(torch_device):
    values, splits = torch.arange(8, device=torch_device).view(4, 2), torch.tensor([0, 3, 3, 4])
    for default, gap in ((torch.tensor(-1), [-1, -1]), (torch.tensor([8, 9]), [8, 9])):
        dense = ops.ragged_to_dense(values, splits, 2, default)
        assert dense.tolist() == [[[0, 1], [2, 3]], [gap, gap], [[6, 7], gap]]
    assert ops.reduce_subarrays_sum(values[:, 1], splits).tolist() == [9, 0, 7]
    assert ops.reduce_subarrays_sum(values[:0, 1], splits).tolist() == []
    assert ops.reduce_subarrays_sum(values[:0, 1], splits * 0).tolist() == [0, 0, 0]


def test_devoxelize_and_its_backward_equal_grid_sample(torch_device, rng):
    grid = on(torch_device, rng.random((2, 3, 4, 4, 4), np.float32)).requires_grad_()
    coords = on(torch_device, rng.random((2, 3, 30), np.float32) * 3)
    places = (coords / 1.5 - 1).transpose(1, 2).flip(-1)[:, None, None]
    expected = torch.nn.functional.grid_sample(grid, places, align_corners=True).flatten(2)
    expected.backward(expected)
    out, indices, weights = ops.trilinear_devoxelize_forward(4, True, coords, grid)
    torch.testing.assert_close(out, expected)
    assert indices.shape == weights.shape == (2, 8, 30)
    gradient = ops.trilinear_devoxelize_backward(out, indices, weights, 4)
    torch.testing.assert_close(gradient, grid.grad.flatten(2))
    assert ops.trilinear_devoxelize_forward(4, False, coords, grid)[1].tolist() == [0]


def test_subsampling_returns_what_came_in():
    points, classes = on_x_axis([0.25, 0.75, 3, 9]), np.int32([4, 4, 1, 2])
    assert_equal(contrib.subsample(points, sampleDl=1), on_x_axis([0.5, 3, 9]))
    assert contrib.subsample(points, classes=classes, sampleDl=1)[1].tolist() == [4, 1, 2]
    found = contrib.subsample_batch(points, np.int32([3, 0, 1]), points, sampleDl=1, max_p=1)
    assert_equal(found[0], on_x_axis([0.5, 9]))
    assert_equal(found[1], np.int32([1, 0, 1]))
    assert_equal(found[2], found[0])
    assert contrib.subsample(points[:0]).shape == (0, 3)


POINTS, SPLITS = torch.zeros(4, 3), torch.tensor([0, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.knn_search(POINTS, POINTS, 0, SPLITS, SPLITS), "k must be at least 1"),
        (lambda: ops.knn_search(POINTS, POINTS, 1, SPLITS + 1, SPLITS), "point_splits"),
        (lambda: ops.knn_search(POINTS, POINTS, 1, SPLITS, SPLITS, metric="L3"), "metric must be"),
        (lambda: ops.build_spatial_hash_table(POINTS, 0, SPLITS, 1), "radius must be positive"),
        (lambda: ops.furthest_point_sampling(POINTS[None, :0], 1), "m must not exceed"),
        (lambda: ops.ball_query(POINTS, POINTS, 1, 1), "points must have 3 dimensions"),
        (lambda: ops.voxel_pooling(POINTS, POINTS, 1, "max"), "position_fn must be one of"),
        (lambda: ops.reduce_subarrays_sum(POINTS[:, 0] > 0, SPLITS), "values must be floating"),
        (lambda: ops.nms(POINTS, POINTS[:, 0], 0.5), "boxes must have 5 columns"),
        (lambda: contrib.subsample(np.zeros((4, 3))), "points must be float32"),
        (lambda: contrib.subsample_batch(POINTS.numpy(), np.int32([3])), "point_splits"),
    ],
)
def test_bad_input_raises_runtime_error(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_a_call_that_does_not_fit_the_signature_stays_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword"):
        ops.nms(boxes=POINTS, threshold=1)


def test_an_absent_device_is_no_reason_to_use_the_cpu():
    if "cuda:0" in nf.devices():
        pytest.skip("there is one")
    with pytest.raises(RuntimeError, match="cuda"):
        contrib.iou_bev_cuda(*np.ones((2, 1, 5), np.float32))


@pytest.mark.parametrize("default", [[-torch.inf, 1], [1.5, 1], [2**40, 7]])
def test_a_default_that_the_values_cannot_hold_is_refused(default):
    values, splits = torch.ones(1, 2, dtype=torch.int32), torch.tensor([0, 1])
    with pytest.raises(RuntimeError, match="default_value must hold values of"):
        ops.ragged_to_dense(values, splits, 2, torch.tensor(default))
