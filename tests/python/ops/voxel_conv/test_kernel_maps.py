"""Repeats, padding, capacities and far coordinates. test_voxel_conv.py has the windows."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from checks import assert_equal, scratch_of
from dense_reference import distinct_sites, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st
from toolchain import needs_cuda

import nearfield as nf

DOWN = {"kernel_size": 3, "stride": 2, "padding": 1}


def lowest_rows(sites):
    rows = {tuple(site): row for row, site in reversed(list(enumerate(sites.tolist())))}
    return {site: row for site, row in rows.items() if site[0] != -1}


def expected_pairs(inputs, outputs, stride):
    """Of a kernel of 3 with a padding of 1."""
    sources, cells = lowest_rows(inputs), itertools.product((-1, 0, 1), repeat=inputs.shape[1] - 1)
    return {
        (k, row, sources[source])
        for k, steps in enumerate(cells)
        for (batch, *at), row in lowest_rows(outputs).items()
        if (source := (batch, *(x * stride + d for x, d in zip(at, steps, strict=True)))) in sources
    }


@settings(max_examples=20)
@given(axes=st.integers(1, 4), spread=st.sampled_from([0, 2**10, 2**30]), seed=st.integers(0, 99))
def test_repeats_padding_and_far_clusters(device, axes, spread, seed):
    rng = np.random.default_rng(seed)
    sites = rng.integers(-2, 2, (150, 1 + axes), np.int32)
    sites[:, 1:] += rng.choice([-spread, spread], (150, 1))

    same = nf.submanifold_map(device.put(sites))
    own = {(3**axes // 2, row, row) for row in np.flatnonzero(sites[:, 0] != -1).tolist()}
    assert pairs_of(device, same) == expected_pairs(sites, sites, 1) | own

    down = nf.strided_map(device.put(sites), **DOWN)
    outputs = device.get(down.coordinates)
    ends = itertools.product((0, 1), repeat=axes)
    real = sites[sites[:, 0] != -1]
    reached = [np.c_[real[:, 0], (real[:, 1:] + end) // 2] for end in ends]
    assert outputs.tolist() == np.unique(np.concatenate(reached), axis=0).tolist()
    assert pairs_of(device, down) == expected_pairs(sites, outputs, 2)
    assert pairs_of(device, down.inverse()) == {(k, i, o) for k, o, i in pairs_of(device, down)}


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("grid", [{}, {"shape": (6, 7, 8), "batch_size": 3}])
@pytest.mark.parametrize("make", [nf.strided_map, nf.transposed_map])
def test_a_capacity_keeps_the_first_sites(device, rng, make, grid, check):
    sites = device.put(np.insert(distinct_sites(rng, 20, (6, 7, 8)), 5, -1, axis=0))
    whole = make(sites, **DOWN, **grid)
    outputs, pairs = device.get(whole.coordinates), pairs_of(device, whole)
    for capacity in (0, 9, len(outputs), len(outputs) + 300):
        fixed = make(sites, capacity=capacity, check=check, **DOWN, **grid)

        padding = np.tile(np.int32([-1, 0, 0, 0]), (capacity, 1))
        assert_equal(device.get(fixed.coordinates), np.r_[outputs, padding][:capacity])
        assert int(fixed.overflow) == max(len(outputs) - capacity, 0)
        kept = {(k, o, i) for k, o, i in pairs if o < capacity}
        assert pairs_of(device, fixed) == kept
        assert pairs_of(device, fixed.inverse()) == {(k, i, o) for k, o, i in kept}


@pytest.mark.parametrize("rows", [0, 5])
@pytest.mark.parametrize("check", [True, False])
def test_only_padding_gives_only_padding(device, rows, check):
    sites = device.put(np.full((rows, 3), -1, np.int32))
    down = nf.strided_map(sites, capacity=2, shape=(4, 4), batch_size=1, check=check, **DOWN)
    assert device.get(down.coordinates).tolist() == [[-1, 0, 0]] * 2
    assert nf.strided_map(sites, **DOWN).num_outputs == 0
    assert pairs_of(device, down) == pairs_of(device, nf.submanifold_map(sites)) == set()


@pytest.mark.parametrize("stray", [(0, 4, 0), (0, 0, -3), (2, 0, 0), (-2, 0, 0)])
def test_a_row_beyond_the_grid_is_an_error_or_aliases_no_site(device, stray):
    sites, grid = device.put(np.int32([stray, (1, 1, 1)])), {"shape": (4, 4), "batch_size": 2}
    with pytest.raises(ValueError, match="submanifold_map: coordinates must be from 0 to below"):
        nf.submanifold_map(sites, **grid)
    with pytest.raises(ValueError, match="strided_map: coordinates must be from 0 to below"):
        nf.strided_map(sites, kernel_size=2, stride=2, capacity=2, **grid)
    down = nf.strided_map(sites, kernel_size=2, stride=2, capacity=2, check=False, **grid)
    assert device.get(down.coordinates).tolist() == [[1, 0, 0], [-1, 0, 0]]
    assert pairs_of(device, down) == {(3, 0, 1)}


def test_a_map_owns_its_pairs_and_is_copied_whole(any_device, rng):
    sites = distinct_sites(rng, 50, (5, 5, 5))
    down = nf.strided_map(any_device.put(sites), shape=np.array([5, 5, 5]), **DOWN)
    pairs = pairs_of(any_device, down)
    sites[:] = 0
    nf.index_set(down.coordinates, ..., 0)
    assert pairs_of(any_device, down) == pairs
    with pytest.raises(AttributeError):
        down.num_inputs = 3
    if any_device.name == "cpu":
        for other in (copy.deepcopy(down), pickle.loads(pickle.dumps(down))):
            assert (pairs_of(any_device, other), other.shape) == (pairs, (3, 3, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nf.submanifold_map(x.astype("i8")), TypeError, "coordinates must be int32"),
        (lambda x: nf.submanifold_map(x, kernel_size=2), ValueError, "kernel_size must be odd"),
        (lambda x: nf.submanifold_map(x, kernel_size=1.5), TypeError, "must be an integer"),
        (lambda x: nf.submanifold_map(x, dilation=[]), ValueError, "dilation must have one entry"),
        (lambda x: nf.submanifold_map(x, shape=9), ValueError, "shape must have 3 entries"),
        (lambda x: nf.submanifold_map(x).inverse(), ValueError, "must not be a submanifold map"),
        (lambda x: nf.strided_map(x, capacity=-1, **DOWN), ValueError, "capacity must be from 0"),
        (lambda x: nf.strided_map(x, forward_only=True, **DOWN).inverse(), ValueError, "forward_"),
        (lambda x: nf.KernelMap(), TypeError, "comes from submanifold_map"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(np.zeros((2, 4), np.int32))


@needs_cuda
@pytest.mark.parametrize(("copies", "size"), [(600, 3), (2100, 3), (600, 5), (800, 7)])
def test_a_map_of_millions_needs_32_bytes_a_voxel(rng, copies, size):
    """Each batch item is a copy of the first. The largest kernel leaves no room for masks."""
    cloud = torch.tensor(distinct_sites(rng, 2000, (20, 20, 20), 1), device="cuda")
    sites = cloud.repeat(copies, 1)
    sites[:, 0] = torch.arange(len(sites)) // len(cloud)
    x = torch.tensor(rng.integers(0, 2, (len(cloud), 1)), device="cuda").float()
    filters = torch.tensor(rng.integers(-2, 3, (size**3, 1, 1)), device="cuda").float()

    def results(x, kernel_map):
        of = nf.voxel_conv_gradients(x, x, filters, kernel_map)
        return nf.voxel_conv(x, filters, kernel_map), of["features"], of["filters"]

    large, scratch = scratch_of(lambda: nf.submanifold_map(sites, kernel_size=size))
    assert scratch <= 64e6 + 32 * len(sites)
    out, of_features, of_filters = results(x, nf.submanifold_map(cloud, kernel_size=size))
    expected = out.repeat(copies, 1), of_features.repeat(copies, 1), copies * of_filters
    torch.testing.assert_close(results(x.repeat(copies, 1), large), expected, rtol=0, atol=0)
