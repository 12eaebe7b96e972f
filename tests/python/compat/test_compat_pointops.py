"""Against brute force. Coordinates are multiples of 1/8, so distances are exact and often tie."""

import pytest
import torch
from toolchain import run_python

from nearfield.compat import pointops, simple_knn

ENDS, NEW_ENDS = [40, 43, 90], [9, 11, 20]


@pytest.fixture
def clouds(torch_device):
    """The points and their offset, and the queries and theirs."""
    torch.manual_seed(0)
    xyz, new_xyz = (torch.randint(8, (count, 3)) / 8 for count in (90, 20))
    new_xyz[0] = xyz[5]
    return [
        x.to(torch_device) for x in (xyz, torch.tensor(ENDS), new_xyz, torch.tensor(NEW_ENDS).int())
    ]


def squares_of(xyz, offset, new_xyz, new_offset):
    """Infinite between clouds."""
    same = pointops.offset2batch(new_offset)[:, None] == pointops.offset2batch(offset)
    return (new_xyz[:, None] - xyz).square().sum(2).where(same, torch.inf)


def assert_rows(found, rows, squares):
    width = found[0].shape[1]
    assert found[0].dtype == torch.int32
    assert found[0].tolist() == [[*row, *[-1] * width][:width] for row in rows]
    expected = squares.gather(1, found[0].long().clamp(min=0)).sqrt().where(found[0] >= 0, 1e5)
    torch.testing.assert_close(found[1], expected)


def nearest_first(squares):
    return [[x for x in row.argsort(stable=True).tolist() if row[x] < torch.inf] for row in squares]


def test_knn(clouds):
    for given in (clouds, clouds[:2]):
        squares = squares_of(*(given * 2)[:4])
        assert_rows(pointops.knn_query(5, *given), nearest_first(squares), squares)


@pytest.mark.parametrize(("outer", "inner"), [(0.5, 0), (0.75, 0.25), (0.001, 0)])
def test_balls(clouds, outer, inner):
    squares = squares_of(*clouds)
    is_hit = (squares <= 1e-5) | ((squares >= inner**2) & (squares < outer**2))
    rows = nearest_first(squares.where(is_hit, torch.inf))
    thinned = [[row[i * len(row) // 4] for i in range(4)] if len(row) > 4 else row for row in rows]
    assert_rows(pointops.ball_query(4, outer, inner, *clouds), thinned, squares)

    torch.manual_seed(1)
    found = pointops.random_ball_query(4, outer, inner, *clouds)
    torch.manual_seed(1)
    parts = [
        torch.randperm(b - a, dtype=torch.int32, device=squares.device) + a
        for a, b in zip([0, *ENDS], ENDS, strict=False)
    ]
    order = torch.cat(parts).tolist()
    assert_rows(found, [sorted(row, key=order.index) for row in rows], squares)


def test_sampling(clouds):
    xyz, offset = clouds[:2]
    squares, expected = squares_of(xyz, offset, xyz, offset), []
    for start, end, count in zip([0, *ENDS], ENDS, [6, 5, 0], strict=False):
        picks = [start]
        while len(picks) < count:
            picks.append(start + int(squares[picks, start:end].amin(0).argmax()))
        expected += picks[:count]
    found = pointops.farthest_point_sampling(xyz, offset, offset.new_tensor([6, 11, 11]))
    assert (found.tolist(), found.dtype) == (expected, torch.int32)


def assert_same_with_gradients(found, expected, leaves):
    torch.testing.assert_close(found, expected)
    weights = torch.rand_like(found)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, leaves, weights) for x in (found.mul_(1), expected))
    )


def test_grouping_and_interpolation(clouds):
    xyz, offset, new_xyz, new_offset = clouds
    leaves = [x.requires_grad_() for x in (torch.rand(90, 4, device=xyz.device), xyz, new_xyz)]
    feat = leaves[0]
    found, idx = pointops.knn_query_and_group(feat, *clouds, nsample=5, with_xyz=True)
    expected = torch.cat([xyz[idx] - new_xyz[:, None], feat[idx]], 2) * (idx[..., None] >= 0)
    assert_same_with_gradients(found, expected, leaves)
    assert pointops.grouping(idx, feat.half(), xyz).dtype == torch.float32
    found, idx = pointops.ball_query_and_group(feat, *clouds, max_radio=0.4, nsample=5)
    assert torch.equal(found, feat[idx] * (idx[..., None] >= 0))

    idx, distances = pointops.knn_query(5, *clouds)
    weights = (idx >= 0) / (distances + 1e-8)
    expected = (feat[idx] * (weights / weights.sum(1, keepdim=True))[..., None]).sum(1)
    assert_same_with_gradients(
        pointops.interpolation(xyz, new_xyz, feat, offset, new_offset, 5), expected, [feat]
    )


def test_dilated_groups(clouds):
    xyz, offset, new_xyz, new_offset = clouds
    rows = nearest_first(squares_of(*clouds))
    expected = [
        row[:10:3] if len(row) >= 10 else [row[i * (len(row) - 1) // 3] for i in range(4)]
        for row in rows
    ]
    grouped, idx = pointops.query_and_group(
        4, xyz, new_xyz, xyz, None, offset, new_offset, dilation=2
    )
    assert idx.tolist() == expected
    assert torch.equal(grouped, torch.cat([xyz[idx] - new_xyz[:, None], xyz[idx]], 2))


def test_attention_steps(torch_device):
    torch.manual_seed(0)
    shapes = (5, 4), (5, 3, 4), (5, 3, 2), (5, 2, 4), (5, 2, 4), (4,), (7, 2)
    x, position, weight, query, key, channels, shares = (
        torch.rand(s).to(torch_device).requires_grad_() for s in shapes
    )
    idx, target, refer = (torch.randint(5, s).to(torch_device).int() for s in ((5, 3), (7,), (7,)))
    assert_same_with_gradients(pointops.subtraction(x, 2 * x, idx), x[:, None] - 2 * x[idx], [x])
    expected = ((x[idx] + position) * weight[..., [0, 1, 0, 1]]).sum(1)
    assert_same_with_gradients(
        pointops.aggregation(x, position, weight, idx), expected, [x, position, weight]
    )
    expected = torch.einsum("mgc,mgc,c->mg", query[target], key[refer], channels)
    found = pointops.attention_relation_step(query, key, channels, target, refer)
    assert_same_with_gradients(found, expected, [query, key, channels])
    expected = torch.zeros_like(key).index_add(0, target, shares[..., None] * key[refer])
    assert_same_with_gradients(
        pointops.attention_fusion_step(shares, key, target, refer), expected, [shares, key]
    )


def test_offsets():
    assert pointops.offset2batch(torch.tensor([2, 2, 3])).tolist() == [0, 0, 2]
    offset = pointops.batch2offset(torch.tensor([0, 0, 2]))
    assert (offset.tolist(), offset.dtype) == ([2, 2, 3], torch.int32)


def test_bad_input(clouds):
    xyz, offset = clouds[:2]
    with pytest.raises(AssertionError, match="min_radius must be below"):
        pointops.ball_query(3, 0.1, 0.1, xyz, offset)
    with pytest.raises(AssertionError, match="nsample must be given"):
        pointops.knn_query_and_group(xyz, xyz, offset)
    with pytest.raises(RuntimeError, match="splits must rise"):
        pointops.knn_query(3, xyz, offset + 1)
    with pytest.raises(RuntimeError, match="name one of 90 rows"):
        pointops.grouping2(xyz, offset[None].int())


def test_simple_knn(clouds):
    xyz = clouds[0].requires_grad_()
    squares = (xyz[:, None] - xyz).square().sum(2).detach().fill_diagonal_(torch.inf)
    torch.testing.assert_close(
        simple_knn.distCUDA2(xyz), squares.topk(3, largest=False).values.mean(1)
    )
    assert simple_knn.distCUDA2(xyz[:3]).tolist() == pytest.approx([1.134e38] * 3, rel=1e-3)
    assert simple_knn.distCUDA2(xyz[:2]).isinf().all()


def test_the_originals_names():
    code = """
        import nearfield.compat
        nearfield.compat.install("pointops", "simple_knn", "pointops")
        from simple_knn._C import distCUDA2
        from pointops import knn_query
        try:
            import pointops._C
        except ImportError as error:
            print(error)
    """
    assert run_python(code) == "nearfield does not provide pointops._C\n"
