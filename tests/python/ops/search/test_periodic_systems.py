"""Periodic searches among enough atoms for many bins, in batches of unlike systems."""

import itertools

import numpy as np
import pytest
import search_reference
import torch
from checks import assert_equal, image_rows
from clouds import METRICS, picker
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


@np.errstate(all="ignore")
def images_of(points, queries, cell, mixing, periodic, *, radius, metric, **flags):
    """As `search_reference.images` for the box `mixing @ cell`, around the nearest images."""
    box = (mixing @ cell).astype(points.dtype)
    duals = np.zeros_like(cell)
    duals[:, periodic] = np.linalg.pinv(cell[periodic])
    spans = np.ceil(radius * np.abs(duals).sum(0) + 0.51).astype(int) * periodic
    around = np.array(list(itertools.product(*(range(-span, span + 1) for span in spans))))
    unmixing = np.rint(np.linalg.inv(mixing))
    index = np.repeat(np.arange(len(points)), len(around))
    options = {"radius": radius, "metric": metric, **flags}
    rows = []
    for i, query in enumerate(points if queries is None else queries):
        nearest = -np.rint(np.nan_to_num((points - query) @ duals, posinf=0, neginf=0))
        shifts = ((nearest[:, None] + around) @ unmixing).astype(int).reshape(-1, len(cell))
        rows.append(search_reference.image_row(points, i, query, box, index, shifts, **options))
    return rows


class System:
    """A cell from under one to several cutoffs of 1 thick, perhaps given as a sheared box."""

    def __init__(self, rng, dim, dtype, has_queries):
        pick = picker(rng)
        self.periodic = pick(np.ones(dim, bool), np.ones(dim, bool), rng.random(dim) < 0.5)
        lengths = np.array([pick(0.75, 1.25, 1.75, 2.0, 2.5, 4.0, 40.0) for _ in range(dim)])
        self.cell = lengths[:, None] * (
            np.eye(dim) + pick(0, 1) * rng.integers(-1, 2, (dim, dim)) / 8
        )
        self.mixing = np.eye(dim)
        if pick(False, True):
            both = np.outer(self.periodic, self.periodic) * (lengths.max() < 5)
            self.mixing += np.tril(rng.integers(-3, 4, (dim, dim)), -1) * both
        spread, on_lattice, outside = 4 / np.maximum(lengths, 4), pick(False, True), pick(0, 0, 9)

        def atoms(count):
            shares = rng.random((count, dim)) * spread - pick(0, 0.5) * spread
            shares = (
                np.round(shares * 32 * lengths / 8) / (32 * lengths / 8) if on_lattice else shares
            )
            shares += rng.integers(-outside, outside + 1, (count, dim)) * self.periodic
            placed = (shares @ self.cell).astype(dtype)
            placed[rng.random(count) < 0.02, -1] = pick(np.nan, np.inf)
            return placed

        self.points = atoms(pick(0, 1, 2, 30, 90))
        self.queries = atoms(pick(0, 3, 40)) if has_queries else None

    def rows(self, first, **options):
        found = images_of(
            self.points, self.queries, self.cell, self.mixing, self.periodic, **options
        )
        return [[(distance, first + j, *shift) for distance, j, *shift in row] for row in found]


def random_batch(rng, device):
    """The systems, the arrays, and the options that both searches have."""
    pick = picker(rng)
    dim, dtype, has_queries = pick(1, 2, 3, 3, 3), pick(np.float32, np.float64), pick(False, True)
    systems = [System(rng, dim, dtype, has_queries) for _ in range(pick(1, 4))]

    def joined(name):
        parts = [getattr(system, name) for system in systems]
        return device.put(np.concatenate(parts)), np.cumsum([0, *map(len, parts)]).tolist()

    points, point_splits = joined("points")
    queries, query_splits = joined("queries") if has_queries else (None, None)
    periodic = np.stack([system.periodic for system in systems])
    batch = {
        "box": np.stack([system.mixing @ system.cell for system in systems]).astype(dtype),
        "periodic": pick(periodic, periodic.tolist(), device.put(periodic)),
        "point_splits": point_splits,
        "query_splits": query_splits,
        "index_dtype": pick("int32", "int64"),
        "squared": True,
    }
    flags = {
        "metric": pick("l2", "l2", *METRICS),
        "exclude_self": not has_queries and pick(False, True),
        "exclude_coincident": pick(False, False, True),
    }
    return systems, (points, queries), batch, flags


def expected_rows(systems, batch, **options):
    firsts = zip(systems, batch["point_splits"], strict=False)
    return [row for system, first in firsts for row in system.rows(first, **options)]


def by_index(pair):
    return pair[1:]


@given(seed=st.integers(0, 2**32))
def test_radius_search_equals_trying_every_image(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    systems, arrays, batch, flags = random_batch(rng, device)
    flags |= {"radius": pick(0.25, 1.0, 1.0), "half": arrays[1] is None and pick(False, True)}
    rows = expected_rows(systems, batch, **flags)
    cap, sort = pick(None, None, 3, 70, 300), pick(None, None, "index", "distance")
    found = nf.radius_search(*arrays, max_neighbors=cap, sort=sort, **batch, **flags)
    actual = image_rows(device, found)
    order = by_index if sort == "index" else None
    assert (actual if sort else list(map(sorted, actual))) == [
        sorted(row[:cap], key=order) for row in rows
    ]
    assert device.get(found.counts).tolist() == list(map(len, rows))

    if sort is not None:
        capacity = int(rng.integers(0, sum(map(len, actual)) + 2))
        cut = nf.radius_search(
            *arrays, max_neighbors=cap, sort=sort, capacity=capacity, **batch, **flags
        )
        assert [*itertools.chain(*image_rows(device, cut))] == [*itertools.chain(*actual)][
            :capacity
        ]


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_knn_equals_trying_every_image(device, seed):
    rng = np.random.default_rng(seed)
    systems, arrays, batch, flags = random_batch(rng, device)
    k, radius = picker(rng)(1, 5, 16, 17, 40, 70), picker(rng)(None, 1.0)
    rows = expected_rows(systems, batch, radius=1.0, **flags)
    found = image_rows(device, nf.knn(*arrays, k=k, max_radius=radius, **batch, **flags))
    assert [[pair for pair in row if pair[0] <= 1] for row in found] == [row[:k] for row in rows]
    assert all(row == sorted(row) for row in found)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("separate", [False, True])
def test_thousands_of_atoms_in_a_triclinic_cell(device, rng, dtype, separate):
    cell = np.array([[9, 0, 0], [3, 8, 0], [-2, 2.5, 10]])
    points, queries = (
        ((rng.random((n, 3)) * 1.2 - 0.1) @ cell).astype(dtype) for n in (9000, 7000)
    )
    arrays = device.put(points), device.put(queries if separate else None)
    rows = rng.integers(0, 7000, 12)
    sources = (queries if separate else points)[rows]
    expected = images_of(points, sources, cell, np.eye(3), np.ones(3, bool), radius=1, metric="l2")

    found = image_rows(device, nf.radius_search(*arrays, radius=1, box=cell, squared=True), rows)
    assert list(map(sorted, found)) == expected
    nearest = image_rows(device, nf.knn(*arrays, k=12, box=cell, squared=True), rows)
    assert nearest == [row[:12] for row in expected]


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_long_rows_are_cut_and_sorted(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    lengths = [pick(0.75, 1.25, 1.75, 2.5, 3.25) for _ in range(3)]
    cell = np.diag(lengths) @ (np.eye(3) + pick(0, 1) * np.eye(3, k=-1) / 4)
    periodic = np.array([True, pick(True, True, False), True])
    shares = rng.random((int(np.prod(lengths) * pick(40, 200)), 3)) * 3 - 1
    shares[:, ~periodic] %= 1
    points = (pick(shares, np.round(shares * 4) / 4) @ cell).astype(pick(np.float32, np.float64))
    options = {"radius": 1.0, "metric": pick("l2", *METRICS)}
    rows = images_of(points, points[:4], cell, np.eye(3), periodic, **options)
    cap, sort = pick(5, 100, 257, 600), pick(None, "index", "distance")
    options |= {"box": cell, "periodic": periodic, "max_neighbors": cap, "sort": sort}
    arrays = device.put(points), device.put(points[:4])
    found = nf.radius_search(*arrays, squared=True, **options)
    actual, order = image_rows(device, found), by_index if sort == "index" else None
    assert (actual if sort else list(map(sorted, actual))) == [
        sorted(row[:cap], key=order) for row in rows
    ]
    if options["metric"] == "l2":
        roots = device.get(nf.radius_search(*arrays, **options).distances)
        assert_equal(roots, np.sqrt(device.get(found.distances)))


def test_a_query_that_reaches_into_a_hundred_thousand_cells(device):
    found = nf.radius_search(device.put(np.zeros((1, 2), np.float32)), radius=200, box=[1, 1])
    x, y = np.ogrid[-200:201, -200:201]
    assert device.get(found.counts).tolist() == [(x * x + y * y <= 200**2).sum()]


@pytest.mark.parametrize("k", [8, 300, 1100])
@pytest.mark.parametrize(
    ("cell", "mixing"),
    [
        (np.eye(3), np.array([[1, 0, 0], [20, 1, 0], [20, 20, 1]])),
        (np.eye(2), np.array([[1, 0], [3000, 1]])),
        (np.diag([1, 1, 1e4]), np.eye(3)),
    ],
)
def test_knn_in_cells_that_are_sheared_or_long(device, rng, cell, mixing, k):
    points, everywhere = rng.random((6, len(cell))) @ mixing @ cell, np.ones(len(cell), bool)
    found = image_rows(device, nf.knn(device.put(points), k=k, box=mixing @ cell, squared=True))
    radius = 1.01 * np.sqrt(max(row[-1][0] for row in found))
    rows = images_of(points, None, cell, mixing, everywhere, radius=radius, metric="l2")
    assert found == [row[:k] for row in rows]


@pytest.mark.parametrize("dim", [4, 6])
def test_more_than_three_dimensions(device, rng, dim):
    points, box = rng.random((300, dim)) * 3 - 1, np.eye(dim) + np.eye(dim, k=1) / 8
    periodic = np.arange(dim) != 2
    rows = images_of(points, points[:4], box, np.eye(dim), periodic, radius=0.4, metric="l2")
    options = {"box": box, "periodic": periodic, "squared": True}
    found = nf.radius_search(device.put(points), radius=0.4, sort="distance", **options)
    assert image_rows(device, found)[:4] == rows
    nearest = nf.knn(device.put(points), k=3, max_radius=0.4, **options)
    assert image_rows(device, nearest)[:4] == [row[:3] for row in rows]


def test_the_flags_of_a_dense_batch_with_one_box(device):
    points = device.put(np.zeros((3, 1, 2), np.float32))
    flags = [[False, False], [True, False], [True, True]]
    found = nf.radius_search(points, radius=1, box=[1, 1], periodic=flags)
    assert device.get(found.counts).tolist() == [1, 3, 5]


def test_flags_may_be_a_tensor_while_forces_are_taken(torch_device):
    points = torch.tensor([[0.0], [0.75], [0.0], [0.75]], device=torch_device, requires_grad=True)
    flags = torch.tensor([[True], [False]], device=torch_device)
    found = nf.knn(points, k=1, exclude_self=True, box=[1], periodic=flags, point_splits=[0, 2, 4])
    (slopes,) = torch.autograd.grad(found.distances.sum(), points)
    assert_equal(slopes.cpu().numpy().ravel(), np.float32([2, -2, -2, 2]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"periodic": [[True] * 3]}, ValueError, r"periodic must have shape \(2, dim=3\)"),
        ({"periodic": [[True] * 3, [True]]}, ValueError, "periodic must have rows of one length"),
        ({"periodic": np.ones((2, 3))}, TypeError, "periodic must be bool, got float64"),
        ({"box": None}, ValueError, "periodic axes need a box"),
        ({"box": [1, 1, 0]}, ValueError, "not singular, got a bad one at position 1"),
    ],
)
def test_bad_flags_are_named(any_device, options, error, message):
    options = {"box": [1, 1, 1], "periodic": [[1, 1, 0], [1, 1, 1]]} | options
    with pytest.raises(error, match=message):
        nf.radius_search(any_device.put(np.zeros((2, 4, 3))), radius=0.1, **options)
