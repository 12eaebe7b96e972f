import functools
import itertools

import box_reference as reference
import numpy as np
import pytest
import torch
from checks import assert_close, assert_equal

import nearfield as nf


def random_boxes(rng, count, columns=5, *, spread=4, dtype=np.float32):
    axes = columns // 2
    parts = rng.random((count, axes)) * spread, rng.random((count, axes)) * 3 + 0.1
    return np.hstack([*parts, rng.uniform(-7, 7, (count, 1))]).astype(dtype)


def box_iou(device, a, b):
    return device.get(nf.box_iou(device.put(a), device.put(b)))


@pytest.mark.parametrize("columns", [5, 7])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 2e-6), ("f4", 2e-6), ("f8", 1e-13)])
def test_iou_equals_clipped_polygons(any_device, rng, columns, dtype, tolerance):
    a, b = (random_boxes(rng, count, columns, dtype=dtype) for count in (23, 17))
    a[:8], b[:8] = a[:8].round() + 1, b[:8].round() + 1  # with shared edges and corners
    a[:8, -1], b[:8, -1] = rng.integers(-2, 3, (2, 8)) * np.pi / 2
    found = box_iou(any_device, a, b)
    expected = [[reference.iou(one, other) for other in b] for one in a]
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    assert_equal(found, nf.box_iou(a, b))


@pytest.mark.parametrize("columns", [5, 7])
def test_a_box_far_from_the_origin_equals_itself(any_device, rng, columns):
    boxes = random_boxes(rng, 300, columns, spread=1e5)
    assert_equal(box_iou(any_device, boxes, boxes), np.eye(300, dtype=np.float32))


def test_empty_boxes_overlap_nothing(any_device):
    boxes = np.float32(
        [[0, 0, 0, 1, 0], [0, 0, -1, -1, 0], [0, 0, 1, 1, np.nan], [0, 0, np.inf, 1, 0]]
    )
    others = np.vstack([boxes, np.float32([0, 0, 1, 1, 0])])
    assert_equal(box_iou(any_device, boxes, others), np.zeros((4, 5), np.float32))
    assert box_iou(any_device, boxes, others[:0]).shape == (4, 0)


@pytest.mark.parametrize(("count", "columns"), [(0, 5), (1, 7), (70, 7), (512, 5), (1100, 5)])
@pytest.mark.parametrize("threshold", [0, 0.25])
def test_nms_equals_the_greedy_choice(any_device, rng, count, columns, threshold):
    boxes = random_boxes(rng, count, columns, spread=count**0.4)
    scores = rng.choice([np.nan, -np.inf, -1, -0.0, 0, 0.5, 2, np.inf], count).astype(np.float32)
    expected = reference.nms(nf.box_iou(boxes, boxes), scores, threshold)
    arrays = any_device.put(boxes), any_device.put(scores)
    assert_equal(any_device.get(nf.nms(*arrays, threshold)), expected)
    padded = np.concatenate([expected, np.full(20, -1)])[:20]
    assert_equal(any_device.get(nf.nms(*arrays, threshold, capacity=20)), padded)


@pytest.mark.parametrize("capacity", [0, 511, 900])
def test_nms_stops_at_its_capacity(any_device, rng, capacity):
    boxes, scores = random_boxes(rng, 1700, spread=70), rng.random(1700)
    boxes[::97, 2] *= 30
    boxes[5::131, 0] = np.nan
    expected = reference.nms(nf.box_iou(boxes, boxes), scores, 0.1)[:capacity]
    found = nf.nms(any_device.put(boxes), any_device.put(scores), 0.1, capacity=capacity)
    assert_equal(any_device.get(found), expected)


def test_below_zero_every_box_suppresses_every_other(any_device, rng):
    boxes, scores = random_boxes(rng, 600, spread=900), np.arange(600.0)
    assert any_device.get(nf.nms(any_device.put(boxes), any_device.put(scores), -1)).tolist() == [
        599
    ]


def test_many_boxes_spread_over_a_scene(any_device, rng):
    points = rng.random((2, 3000, 3)) * [30, 30, 3]
    boxes = random_boxes(rng, 300, 7, spread=[30, 30, 2], dtype=np.float64).reshape(2, 150, 7)
    boxes[:, 3, :2], boxes[:, 70, 3:5], points[:, 9] = 1e30, 25, np.nan
    arrays = any_device.put(points), any_device.put(boxes)
    found = map(any_device.get, (*nf.points_in_boxes(*arrays, 9), nf.containing_box(*arrays)))
    for cloud, own, indices, counts, lowest in zip(points, boxes, *found, strict=True):
        assert_equal(np.c_[indices, counts], np.c_[reference.points_in_boxes(cloud, own, 9)])
        expected = np.full(3000, -1)
        for number in reversed(range(150)):
            expected[reference.contents(cloud, own[number])[0]] = number
        assert_equal(lowest, expected)


@pytest.mark.parametrize("size", [0, 64, 300])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_points_in_boxes_and_their_features(any_device, rng, size, dtype):
    points = (rng.random((2, size, 3)) * 5).astype(dtype)
    features = rng.integers(1, 99, (2, size, 3), np.int16)
    boxes = random_boxes(rng, 24, 7, dtype=dtype).reshape(2, 12, 7)
    per_cloud = [reference.points_in_boxes(*pair, 6) for pair in zip(points, boxes, strict=True)]
    indices, counts = map(np.stack, zip(*per_cloud, strict=True))
    values = np.pad(features, ((0, 0), (0, 1), (0, 0)))[np.arange(2)[:, None, None], indices]
    for part in (slice(None), 1):
        p, f, b = (any_device.put(array[part]) for array in (points, features, boxes))
        for found, rows in (
            (nf.points_in_boxes(p, b, 6), indices),
            (nf.roi_pool(p, f, b, 6), values),
        ):
            assert_equal(any_device.get(found[0]), rows[part])
            assert_equal(any_device.get(found[1]), counts[part])


def test_points_on_a_box_are_in_it(any_device):
    points = np.float32([[1, 2, 0], [-1, -2, 3], [0, 0, -0.01], [np.nan, 0, 1]])
    arrays = map(any_device.put, (points, np.float32([[0, 0, 0, 2, 4, 3, 0]])))
    assert any_device.get(nf.points_in_boxes(*arrays, 3)[0]).tolist() == [[0, 1, 0]]


def test_pooled_features_have_a_gradient(torch_device, rng):
    points, boxes = rng.random((20, 3)) * 3, random_boxes(rng, 4, 7, spread=2, dtype=float)
    points, boxes = (torch.tensor(array, device=torch_device) for array in (points, boxes))
    features = torch.tensor(rng.random((20, 2)), device=torch_device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda f: nf.roi_pool(points, f, boxes, 3)[0], [features])
    for reduce in ("max", "mean"):
        pool = functools.partial(nf.roi_aware_pool, points, boxes=boxes, grid=2, reduce=reduce)
        assert torch.autograd.gradcheck(pool, [features])


@pytest.mark.parametrize("columns", [5, 7])
def test_aligned_boxes_and_intersections(any_device, rng, columns):
    a, b = (random_boxes(rng, 30, columns, spread=2) for _ in range(2))
    for intersection, measure in ((False, reference.iou), (True, reference.intersection)):
        found = nf.box_iou(
            any_device.put(a), any_device.put(b), aligned=True, intersection=intersection
        )
        assert_close(any_device.get(found), np.array([*map(measure, a, b)]), 2e-6)
        assert_equal(any_device.get(found), nf.box_iou(a, b, intersection=intersection).diagonal())


@pytest.mark.parametrize("columns", [5, 7])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("intersection", [False, True])
def test_overlaps_have_gradients(torch_device, rng, columns, aligned, intersection):
    a, b = (random_boxes(rng, x, columns, spread=2, dtype=float) for x in (7, 7 if aligned else 5))
    a[0, -1], b[0, -1] = 0.5, 0.5
    leaves = [torch.tensor(x, device=torch_device, requires_grad=True) for x in (a, b)]
    overlap = functools.partial(nf.box_iou, aligned=aligned, intersection=intersection)
    assert torch.autograd.gradcheck(overlap, leaves)


def test_a_box_that_has_reached_its_target_stays(torch_device, rng):
    boxes = torch.tensor(random_boxes(rng, 20, 7), device=torch_device, requires_grad=True)
    (gradient,) = torch.autograd.grad(nf.box_iou(boxes, boxes.detach(), aligned=True).sum(), boxes)
    assert gradient.abs().max() < 1e-5
    (gradient,) = torch.autograd.grad(nf.box_iou(boxes, boxes).sum(), boxes, create_graph=True)
    with pytest.raises(NotImplementedError, match="box_iou: there are no second derivatives"):
        gradient.sum().backward()


@pytest.mark.parametrize("size", [0, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_box_and_the_cell_of_each_point(any_device, rng, size, dtype):
    points, grid = (rng.random((2, size, 3)) * 5).astype(dtype), (2, 3, 4)
    boxes = random_boxes(rng, 24, 7, dtype=dtype).reshape(2, 12, 7)
    arrays = any_device.put(points), any_device.put(boxes)
    lowest = np.full((2, size), -1)
    for cloud, box in itertools.product(range(2), reversed(range(12))):
        lowest[cloud, reference.contents(points[cloud], boxes[cloud, box])[0]] = box
    assert_equal(any_device.get(nf.containing_box(*arrays)), lowest)
    pairs = [
        reference.box_cells(points[x], boxes[x], grid, 0.25) + x * np.array([size, 12 * 24])
        for x in range(2)
    ]
    pairs = np.concatenate(pairs)
    for capacity in (None, 0, 50, 5000):
        *found, count = map(
            any_device.get, nf.box_cells(*arrays, grid, margin=0.25, capacity=capacity)
        )
        padded = pairs if capacity is None else np.r_[pairs, np.full((capacity, 2), -1)][:capacity]
        assert_equal(np.stack(found, 1), padded)
        assert count == len(pairs)


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_roi_aware_pooling(any_device, rng, reduce):
    points, features = (np.float32(rng.normal(2, 1, (2, 500, x))) for x in (3, 4))
    boxes = random_boxes(rng, 10, 7, spread=3).reshape(2, 5, 7)
    expected = np.zeros((2, 5 * 8, 4))
    for cloud in range(2):
        indices, cells = reference.box_cells(points[cloud], boxes[cloud], (2, 2, 2)).T
        for cell in np.unique(cells):
            expected[cloud, cell] = getattr(np, reduce)(features[cloud, indices[cells == cell]], 0)
    for part in (slice(None), 1):
        arrays = (any_device.put(x[part]) for x in (points, features, boxes))
        found = any_device.get(nf.roi_aware_pool(*arrays, 2, reduce=reduce))
        assert_close(found, expected.reshape(2, 5, 2, 2, 2, 4)[part], 1e-6)


FLAT, SOLID = np.ones((2, 5), np.float32), np.ones((2, 7), np.float32)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        ("box_iou", (FLAT[:, :4], FLAT[:, :4]), ValueError, "a must have 5 or 7 numbers"),
        ("box_iou", (FLAT, SOLID), ValueError, "b must have shape"),
        ("box_iou", (FLAT, np.ones((2, 5))), TypeError, "b must"),
        ("nms", (FLAT, FLAT[0], 0.5), ValueError, "scores must have shape"),
        ("nms", (FLAT, FLAT[:, 0], np.nan), ValueError, "threshold must be a number"),
        ("points_in_boxes", (FLAT[:, :3], FLAT, 1), ValueError, "boxes must have shape"),
        ("points_in_boxes", (FLAT[:, :3], SOLID, 0), ValueError, "nsample must be at least 1"),
        ("box_cells", (FLAT[:, :3], SOLID, 0), ValueError, "grid must be at least 1"),
        ("box_cells", (FLAT[:, :3], SOLID, (1, 2)), ValueError, "grid must be 1 or 3 numbers"),
        ("box_cells", (FLAT[:, :3], SOLID, 2**30), ValueError, "the boxes must have at most"),
        (
            "roi_aware_pool",
            (FLAT[:, :3], FLAT[:1], SOLID, 1),
            ValueError,
            "features must have a row",
        ),
        ("roi_pool", (FLAT[:, :3], FLAT[:1], SOLID, 1), ValueError, "features must have shape"),
    ],
)
def test_the_error_names_the_argument(any_device, op, arguments, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        getattr(nf, op)(*map(any_device.put, arguments))
