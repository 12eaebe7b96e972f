import jax
import numpy as np
import pytest
import torch
from checks import assert_equal, image_rows
from clouds import cloud, picker
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf

FIELDS = "splits", "counts", "indices", "distances", "shifts"


def assert_same_list(device, found, expected):
    for name in FIELDS:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert_equal(device.get(ours), device.get(theirs))


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32))
def test_pairs_within_equals_a_search_with_the_smaller_radius(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dim, dtype, batch = pick(2, 3, 3, 5), pick("f2", "f4", "f8"), pick((), (2,))
    points = device.put(cloud(rng, (*batch, pick(0, 9, 80), dim), pick("lattice", "holed"), dtype))
    queries = pick(None, device.put(cloud(rng, (*batch, 7, dim), "lattice", dtype)))
    box = pick(None, np.ones(dim), np.eye(dim) + rng.random((*batch, dim, dim)) / 8)
    options = {"box": box, "sort": "index", "index_dtype": pick("int32", "int64")}
    form = {"radius": 0.375, "squared": pick(False, True), "capacity": pick(None, None, 50)}
    wide = nf.radius_search(points, queries, radius=0.6, **options)
    found = nf.pairs_within(points, queries, wide, box=box, **form)
    assert_same_list(device, found, nf.radius_search(points, queries, **options, **form))


def test_pairs_within_takes_the_rows_of_knn_and_has_a_gradient(torch_device):
    points = torch.tensor([[0.0], [1], [3]], device=torch_device, requires_grad=True)
    found = nf.pairs_within(points, None, nf.knn(points, k=5, exclude_self=True), radius=2)
    assert (found.indices.tolist(), found.splits.tolist()) == ([1, 0, 2, 1], [0, 1, 3, 4])
    assert torch.autograd.grad(found.distances.sum(), points)[0].ravel().tolist() == [-2, 0, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("half", [False, True])
def test_each_step_equals_a_fresh_search(device, rng, dtype, half):
    boxes = np.stack([np.diag([6.0, 5, 7]), np.eye(3) * 1.5 + 0.1, np.zeros((3, 3))])
    options = {
        "point_splits": [0, 200, 205, 240],
        "periodic": [[True, True, False], [True] * 3, [False] * 3],
        "sort": "index",
        "half": half,
    }
    points, velocities = 5 * rng.random((240, 3)), rng.uniform(-0.02, 0.02, (240, 3))
    verlet = nf.VerletList(1.0, 0.3, **options)
    for step in range(25):
        moved = device.put((points + step * velocities).astype(dtype))
        fresh = nf.radius_search(moved, radius=1.0, box=boxes, exclude_self=True, **options)
        assert_same_list(device, verlet.update(moved, boxes), fresh)
    steps_per_search = int(0.15 / np.linalg.norm(velocities, axis=1).max()) + 1
    assert verlet.rebuilds == -(-25 // steps_per_search)


def test_it_searches_again_only_when_it_has_to(any_device):
    verlet = nf.VerletList(1, 0.5)

    def step(gap, box=(9,), count=2):
        points = np.float32([[-gap / 2], [gap / 2], [4]])[:count]
        found = verlet.update(any_device.put(points), box)
        return sum(map(len, image_rows(any_device, found))), verlet.rebuilds

    assert [step(1.51), step(1.02), step(1.9), step(1.0)] == [(0, 1), (0, 1), (0, 1), (2, 2)]
    assert [step(1.0), step(1.0, [1.5]), step(1.0, [1.5])] == [(2, 2), (4, 3), (4, 3)]
    assert [step(1.0, count=3), step(np.nan, count=3)] == [(2, 4), (0, 5)]
    assert step(1.0, count=3) == (2, 6)


def test_arrays_that_change_in_place_are_noticed(torch_device):
    points = torch.tensor([[[0.0, 0], [3, 0]]], device=torch_device, requires_grad=True)
    box, verlet = torch.tensor([9.0, 9], device=torch_device), nf.VerletList(1, 0.5)
    assert verlet.update(points, box).indices.tolist() == []
    box[0] = 3.5
    assert verlet.update(points, box).distances.tolist() == [0.5, 0.5]
    with torch.no_grad():
        points[0, 1, 0] = 0.75
    found = verlet.update(points, box)
    assert found.distances.tolist() == [0.75, 0.75]
    assert torch.autograd.grad(found.distances.sum(), points)[0].ravel().tolist() == [-2, 0, 2, 0]


def test_rounding_far_from_the_origin_loses_no_pair(any_device, rng):
    points = np.float32(rng.random((300, 3)) * 4 + 3e5)
    verlet = nf.VerletList(1, 0.25, sort="index")
    for _ in range(6):
        points = points + np.float32(rng.integers(-1, 2, points.shape) / 32)
        fresh = nf.radius_search(any_device.put(points), radius=1, exclude_self=True, sort="index")
        assert_same_list(any_device, verlet.update(any_device.put(points)), fresh)


def test_no_atoms():
    verlet = nf.VerletList(1, 1)
    assert [verlet.update(np.zeros((0, 3))).splits.tolist() for _ in range(2)] == [[0], [0]]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="VerletList: skin must be finite and not negative"):
        nf.VerletList(1, -1)
    with pytest.raises(ValueError, match="VerletList: sort must be None or 'index'"):
        nf.VerletList(1, 1, sort="distance")
    with pytest.raises(TypeError, match="VerletList: update cannot be traced"):
        jax.jit(nf.VerletList(1, 1).update)(np.zeros((4, 3), np.float32))
    points = np.zeros((4, 3))
    with pytest.raises(ValueError, match="pairs_within: radius must not be negative"):
        nf.pairs_within(points, None, nf.knn(points, k=2), radius=-1)
