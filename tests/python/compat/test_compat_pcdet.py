"""Against loops. Coordinates are multiples of 1/8, so distances are exact and often tie."""

import itertools

import box_reference as reference
import numpy as np
import pytest
import torch
from toolchain import run_python

from nearfield.compat.pcdet import (
    bev_pool,
    ingroup_inds,
    iou3d_nms,
    roiaware_pool3d,
    roipoint_pool3d,
)
from nearfield.compat.pcdet import pointnet2_batch as batch
from nearfield.compat.pcdet import pointnet2_stack as stack

SIZES, NEW_SIZES = np.int32([60, 2, 38]), np.int32([7, 2, 6])


@pytest.fixture
def run(torch_device):
    """Calls a function with tensors for the arrays, and copies what it wrote back into them."""

    def call(function, *arguments):
        tensors = [
            torch.tensor(x, device=torch_device) if isinstance(x, np.ndarray) else x
            for x in arguments
        ]
        result = function(*tensors)
        for array, tensor in zip(arguments, tensors, strict=True):
            if isinstance(array, np.ndarray):
                array[...] = tensor.cpu().numpy()
        return result.cpu().numpy() if isinstance(result, torch.Tensor) else result

    return call


def floats(*shape, fill=0):
    return np.full(shape, fill, np.float32)


def ints(*shape, fill=0):
    return np.full(shape, fill, np.int32)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5)


def random_boxes(rng, count):
    """As OpenPCDet has them, and with their bottom in place of the centre."""
    boxes = np.float32(rng.uniform([0, 0, 0, 0.3, 0.3, 0.3, -4], [1, 1, 1, 1, 1, 1, 4], (count, 7)))
    return boxes, boxes - boxes[:, 5:6] / 2 * np.eye(7)[2]


def lattice(rng, *shape):
    return np.float32(rng.integers(0, 8, (*shape, 3)) / 8)


def test_overlaps_and_suppression(run, rng, torch_device):
    a, b = (random_boxes(rng, 9)[0] for _ in range(2))
    areas, ratios = (
        np.array([[measure(x[[0, 1, 3, 4, 6]], y[[0, 1, 3, 4, 6]]) for y in b] for x in a])
        for measure in (reference.intersection, reference.iou)
    )
    for name, expected in {
        "boxes_overlap_bev_gpu": areas,
        "boxes_iou_bev_gpu": ratios,
        "boxes_iou_bev_cpu": ratios,
        "boxes_aligned_overlap_bev_gpu": areas.diagonal()[:, None],
        "paired_boxes_overlap_bev_gpu": areas.diagonal()[:, None],
        "boxes_aligned_iou_bev_cpu": ratios.diagonal()[:, None],
    }.items():
        run(getattr(iou3d_nms, name), a, b, out := floats(*expected.shape, fill=np.nan))
        assert_close(out, expected)
    for function, turn in ((iou3d_nms.nms_gpu, 1), (iou3d_nms.nms_normal_gpu, 0)):
        flat = a[:, [0, 1, 3, 4, 6]] * [1, 1, 1, 1, turn]
        expected = reference.nms(
            np.array([[reference.iou(x, y) for y in flat] for x in flat]), np.zeros(9), 0.2
        )
        keep = torch.empty(9, dtype=torch.int64)
        count = function(torch.tensor(a, device=torch_device, requires_grad=True), keep, 0.2)
        assert keep[:count].tolist() == expected.tolist()


def test_points_in_boxes(run, rng):
    (boxes, solid), points = random_boxes(rng, 6), lattice(rng, 300)
    lowest, masks = ints(1, 300, fill=-1), ints(6, 300)
    for row in reversed(range(6)):
        lowest[0, reference.contents(points, solid[row])[0]] = row
        masks[row, reference.contents(points, solid[row], 1e-2)[0]] = 1
    run(
        roiaware_pool3d.points_in_boxes_gpu, boxes[None], points[None], out := ints(1, 300, fill=-1)
    )
    assert out.tolist() == lowest.tolist()
    run(roiaware_pool3d.points_in_boxes_cpu, boxes, points, out := ints(6, 300, fill=7))
    assert out.tolist() == masks.tolist()

    edges = np.float32([[[1 + 5e-6, 0, 1], [1 + 2e-5, 0, 0], [0, 0, -1], [0, 0, 1 + 5e-6]]])
    run(
        roiaware_pool3d.points_in_boxes_gpu,
        np.float32([[[0, 0, 0, 2, 2, 2, 0]]]),
        edges,
        out := ints(1, 4, fill=-1),
    )
    assert out.tolist() == [[0, -1, 0, -1]]


@pytest.mark.parametrize("method", [0, 1])
def test_roi_aware_pooling(run, rng, method):
    (boxes, solid), points = random_boxes(rng, 4), lattice(rng, 300)
    features, grad_out = (
        np.float32(rng.integers(-3, 3, (300, 2))),
        np.float32(rng.random((4, 2, 3, 1, 2))),
    )
    argmax, lists, pooled, grad = (
        ints(4, 2, 3, 1, 2),
        ints(4, 2, 3, 1, 5),
        floats(4, 2, 3, 1, 2),
        floats(300, 2),
    )
    run(roiaware_pool3d.forward, boxes, points, features, argmax, lists, pooled, method)
    run(roiaware_pool3d.backward, lists, argmax, grad_out, grad, method)
    indices, cells = reference.box_cells(points, solid, (2, 3, 1)).T
    expected = floats(300, 2)
    for number, cell in enumerate(np.ndindex(4, 2, 3, 1)):
        members = indices[cells == number][:4]
        assert lists[cell].tolist() == [len(members), *members, 0, 0, 0, 0][:5]
        if len(members) == 0:
            assert (pooled[cell].tolist(), argmax[cell].tolist()) == ([0, 0], [method - 1] * 2)
        elif method == 0:
            assert argmax[cell].tolist() == members[features[members].argmax(0)].tolist()
            assert_close(pooled[cell], features[members].max(0))
            expected[argmax[cell], [0, 1]] += grad_out[cell]
        else:
            assert_close(pooled[cell], features[members].mean(0))
            expected[members] += grad_out[cell] / len(members)
    assert_close(grad, expected)


def test_roi_point_pooling(run, rng):
    (boxes, solid), points, features = random_boxes(rng, 5), lattice(rng, 40), floats(40, 2, fill=3)
    boxes[1, 0] = solid[1, 0] = 9
    pooled, empty = floats(1, 5, 6, 5, fill=7), ints(1, 5)
    run(roipoint_pool3d.forward, points[None], boxes[None], features[None], pooled, empty)
    indices, counts = reference.points_in_boxes(points, solid, 6)
    assert empty[0].tolist() == (counts == 0).tolist()
    assert_close(pooled[0], np.where(indices[..., None] >= 0, np.c_[points, features][indices], 7))


def sampled(points, count, threads):
    """Each thread has the best of its points, and a reduction by halves keeps the lower's."""
    picks, nearest = [0], np.full(len(points), np.inf)
    while len(picks) < count:
        nearest = np.minimum(nearest, ((points - points[picks[-1]]) ** 2).sum(1))
        best = [
            max(range(t, len(points), threads), key=nearest.__getitem__, default=None)
            for t in range(threads)
        ]
        while len(best) > 1:
            pairs = zip(best[: len(best) // 2], best[len(best) // 2 :], strict=True)
            best = [a if b is None or nearest[a] >= nearest[b] else b for a, b in pairs]
        picks += best
    return picks


def test_sampling_breaks_ties_by_thread(run, rng):
    for size, threads in ((100, 64), (2500, 1024)):
        xyz = lattice(rng, 1, size)
        run(
            batch.farthest_point_sampling_wrapper,
            1,
            size,
            12,
            xyz,
            floats(1, size),
            idx := ints(1, 12),
        )
        assert idx[0].tolist() == sampled(xyz[0], 12, threads)
    xyz = lattice(rng, 100)
    run(
        stack.stack_farthest_point_sampling_wrapper,
        xyz,
        floats(100),
        SIZES,
        idx := ints(15),
        NEW_SIZES,
    )
    parts = zip(np.split(np.arange(100), SIZES.cumsum()[:-1]), NEW_SIZES, strict=True)
    assert idx.tolist() == [
        x for rows, count in parts for x in rows[sampled(xyz[rows], count, 1024)]
    ]


def test_batched_groups(run, rng):
    xyz, new_xyz, features = (
        lattice(rng, 2, 30),
        lattice(rng, 2, 5),
        np.float32(rng.random((2, 4, 30))),
    )
    new_xyz[0, 0] = 9
    squares = ((new_xyz[:, :, None] - xyz[:, None]) ** 2).sum(-1)
    run(batch.ball_query_wrapper, 2, 30, 5, 0.375, 3, new_xyz, xyz, idx := ints(2, 5, 3, fill=8))
    for place in np.ndindex(2, 5):
        hits = np.flatnonzero(squares[place] < 0.375**2).tolist() or [8]
        assert idx[place].tolist() == [*hits, hits[0], hits[0]][:3]
    reads = np.eye(30)[idx]
    run(batch.group_points_wrapper, 2, 4, 30, 5, 3, features, idx, out := floats(2, 4, 5, 3))
    assert_close(out, np.einsum("bcn,bmsn->bcms", features, reads))
    run(batch.group_points_grad_wrapper, 2, 4, 30, 5, 3, out, idx, grad := floats(2, 4, 30, fill=1))
    assert_close(grad, 1 + np.einsum("bcms,bmsn->bcn", out, reads))

    run(batch.three_nn_wrapper, 2, 5, 30, new_xyz, xyz, weights := floats(2, 5, 3), idx)
    assert idx.tolist() == squares.argsort(kind="stable")[..., :3].tolist()
    assert_close(weights, np.sort(squares)[..., :3])
    weights = np.float32(rng.random((2, 5, 3)))
    reads = (np.eye(30)[idx] * weights[..., None]).sum(2)
    run(
        batch.three_interpolate_wrapper, 2, 4, 30, 5, features, idx, weights, out := floats(2, 4, 5)
    )
    assert_close(out, features @ reads.mT)
    run(
        batch.three_interpolate_grad_wrapper,
        2,
        4,
        5,
        30,
        out,
        idx,
        weights,
        grad := floats(2, 4, 30),
    )
    assert_close(grad, out @ reads)


@pytest.fixture
def stacked(rng):
    """Points, queries, their offsets (infinite between clouds), and each query's first row."""
    xyz, new_xyz = lattice(rng, 100), lattice(rng, 15)
    same = np.repeat(range(3), NEW_SIZES)[:, None] == np.repeat(range(3), SIZES)
    return xyz, new_xyz, np.where(same[..., None], xyz - new_xyz[:, None], np.inf), same.argmax(1)


def test_stacked_groups(run, rng, stacked):
    xyz, new_xyz, offsets, firsts = stacked
    squares, features = (offsets**2).sum(2), np.float32(rng.random((100, 4)))
    run(
        stack.ball_query_wrapper, 3, 15, 0.25, 3, new_xyz, NEW_SIZES, xyz, SIZES, idx := ints(15, 3)
    )
    for row, first, found in zip(squares, firsts, idx.tolist(), strict=True):
        hits = (np.flatnonzero(row < 0.25**2) - first).tolist()
        assert found == ([*hits, hits[0], hits[0]][:3] if hits else [-1, 0, 0])
    idx = idx.clip(0)
    reads = np.eye(100)[idx + firsts[:, None]]
    run(
        stack.group_points_wrapper,
        3,
        15,
        4,
        3,
        features,
        SIZES,
        idx,
        NEW_SIZES,
        out := floats(15, 4, 3),
    )
    assert_close(out, (reads @ features).mT)
    run(
        stack.group_points_grad_wrapper,
        3,
        15,
        4,
        100,
        3,
        out,
        idx,
        NEW_SIZES,
        SIZES,
        grad := floats(100, 4),
    )
    assert_close(grad, np.einsum("mcs,msn->nc", out, reads))
    with pytest.raises(RuntimeError, match="name one of 100 rows"):
        run(stack.group_points_wrapper, 3, 15, 4, 3, features, SIZES, idx + 2, NEW_SIZES, out)

    run(stack.three_nn_wrapper, new_xyz, NEW_SIZES, xyz, SIZES, dist2 := floats(15, 3), idx)
    assert_close(dist2, np.sort(squares)[:, :3])
    assert (
        idx.tolist()
        == np.where(dist2 < np.inf, squares.argsort(kind="stable")[:, :3], firsts[:, None]).tolist()
    )
    weights = np.float32(rng.random((15, 3)))
    reads = (np.eye(100)[idx] * weights[..., None]).sum(1)
    run(stack.three_interpolate_wrapper, features, idx, weights, out := floats(15, 4))
    assert_close(out, reads @ features)
    run(stack.three_interpolate_grad_wrapper, out, idx, weights, grad := floats(100, 4))
    assert_close(grad, reads.T @ out)


def test_voxel_query(run):
    xyz, table = (
        np.float32([[0, 0, 0], [1, 0, 0], [3, 0, 0]]),
        np.int32([[[[1, -1, 2]], [[0, -1, -1]]]]),
    )
    coords, idx = np.int32([[0, 0, 0, 1], [0, 1, 0, 2]]), ints(2, 3)
    run(
        stack.voxel_query_wrapper, 2, 2, 1, 3, 3, 1.0, 1, 0, 1, xyz[[0, 0]], xyz, coords, table, idx
    )
    assert idx.tolist() == [[1, 0, 1], [-1, 0, 0]]


def neighbours(offsets, radius, kind):
    near = (offsets**2).sum(2) <= radius**2 if kind == 1 else abs(offsets).max(2) <= radius
    return [np.flatnonzero(row) for row in near]


@pytest.mark.parametrize(("kind", "nsample"), [(0, -1), (1, 4)])
def test_local_lists(run, rng, stacked, kind, nsample):
    xyz, new_xyz, offsets, _ = stacked
    expected = [row[: nsample if nsample > 0 else None] for row in neighbours(offsets, 0.25, kind)]
    for room in (1, 20):
        lists, start_len, total = ints(15 * room), ints(15, 2), ints(1)
        arguments = (
            xyz,
            SIZES,
            new_xyz,
            NEW_SIZES,
            lists,
            start_len,
            total,
            room,
            0.25,
            nsample,
            kind,
        )
        run(stack.query_stacked_local_neighbor_idxs_wrapper_stack, *arguments)
        assert total == sum(map(len, expected))
    assert [lists[a : a + n].tolist() for a, n in start_len] == [x.tolist() for x in expected]
    centres, idx, dist2 = lattice(rng, 15, 2), ints(15, 2, 3), floats(15, 2, 3)
    run(
        stack.query_three_nn_by_stacked_local_idxs_wrapper_stack,
        xyz,
        new_xyz,
        centres,
        idx,
        dist2,
        lists,
        start_len,
        15,
        2,
    )
    for query, cell in np.ndindex(15, 2):
        best = sorted(
            (((xyz[x] - centres[query, cell]) ** 2).sum(), x) for x in expected[query]
        ) or [(np.inf, -1)]
        assert [*zip(dist2[query, cell], idx[query, cell], strict=True)] == [
            *best,
            best[0],
            best[0],
        ][:3]


@pytest.mark.parametrize(
    ("kind", "nsample", "pooling"), [*itertools.product([0, 1], [-1, 3], [0, 1])]
)
def test_vector_pooling(run, rng, stacked, kind, nsample, pooling):
    xyz, new_xyz, offsets, _ = stacked
    features, grad_out = (np.float32(rng.random(x)) for x in ((100, 4), (15, 16)))
    out, local, counts, triples = floats(15, 16), floats(15, 24), ints(15, 8), ints(900, 3)
    arguments = xyz, SIZES, features, new_xyz, NEW_SIZES, out, local, counts, triples, 2, 2, 2
    total = run(stack.vector_pool_wrapper, *arguments, 0.5, True, 900, nsample, kind, pooling)
    run(stack.vector_pool_grad_wrapper, grad_out, counts, triples[:total], grad := floats(100, 4))
    sums, places, numbers, listed = floats(15, 8, 2), floats(15, 8, 3), ints(15, 8), []
    for query, row in enumerate(neighbours(offsets, 0.5, kind)):
        for point in row:
            cell = min(int(np.floor(offsets[query, point] / 0.5 + 1) @ [4, 2, 1]), 7)
            if numbers[query].sum() != nsample and not (pooling and numbers[query, cell]):
                sums[query, cell] += features[point, 2:] + (1 - pooling) * features[point, :2]
                places[query, cell] += offsets[query, point]
                numbers[query, cell] += 1
                listed.append([point, query, cell])
    assert (triples[:total].tolist(), counts.tolist()) == (listed, numbers.tolist())
    assert_close(out, sums.reshape(15, 16))
    assert_close(local, places.reshape(15, 24))
    expected = floats(100, 4)
    for point, query, cell in listed:
        expected[point] += (
            np.tile(grad_out.reshape(15, 8, 2)[query, cell], 2) / numbers[query, cell]
        )
    assert_close(grad, expected)


def test_ranks_and_bev_pooling(run):
    run(ingroup_inds.forward, np.int64([5, 0, 5, 5, 0]), out := np.full(5, -1))
    assert out.tolist() == [0, 0, 1, 2, 1]
    runs = (
        np.int32([[2, 0, 0, 1], [2, 0, 0, 1], [0, 0, 0, 0], [1, 3, 0, 0]]),
        np.int32([2, 1]),
        np.int32([0, 3]),
    )
    grid = run(bev_pool.bev_pool_forward, np.float32([[1], [2], [4], [8]]), *runs, 2, 1, 3, 4)
    assert (grid.shape, grid.sum(), grid[1, 0, 2, 0], grid[0, 0, 1, 3]) == (
        (2, 1, 3, 4, 1),
        11,
        3,
        8,
    )
    assert run(bev_pool.bev_pool_backward, grid, *runs, 2, 1, 3, 4).tolist() == [[3], [3], [0], [8]]
    with pytest.raises(RuntimeError, match="outside the grid"):
        run(bev_pool.bev_pool_forward, floats(4, 1), *runs, 2, 1, 3, 3)


def test_a_checkout_finds_its_modules(tmp_path):
    compiled = ["bev_pool.bev_pool_ext"]
    compiled += [
        f"{x}.{x}_cuda" for x in ("ingroup_inds", "iou3d_nms", "roiaware_pool3d", "roipoint_pool3d")
    ]
    compiled += [f"pointnet2.pointnet2_{x}.pointnet2_{x}_cuda" for x in ("batch", "stack")]
    for name in compiled:
        tmp_path.joinpath("pcdet", "ops", *name.split(".")[:-1]).mkdir(parents=True)
    (tmp_path / "pcdet/__init__.py").write_text("from .version import __version__")
    code = f"""
        import importlib, sys, nearfield.compat
        nearfield.compat.install("pcdet")
        assert "pcdet" not in sys.modules
        sys.path.append(sys.argv[1])
        for name in {compiled}:
            importlib.import_module("pcdet.ops." + name)
        from pcdet.ops.iou3d_nms import iou3d_nms_cuda
        print(sys.modules["pcdet"].__version__, iou3d_nms_cuda.nms_gpu.__name__)
    """
    assert run_python(code, tmp_path) == "0.6.0 nms_gpu\n"
