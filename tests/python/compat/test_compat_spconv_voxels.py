"""spconv's voxel generators: against its own results, and against a loop over the points."""

import golden
import numpy as np
import pytest
import torch
from checks import assert_equal

from nearfield.compat.spconv import tensorview, utils
from nearfield.compat.spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id

ARGUMENTS = ["vsize_xyz", "coors_range_xyz", "num_point_features", "max_num_voxels"]
ARGUMENTS += ["max_num_points_per_voxel"]


def check_both(points, arguments, expected, device, *, empty_mean=False):
    on_cpu = getattr(utils, f"Point2VoxelCPU{len(arguments[0])}d")(*arguments)
    call = on_cpu.point_to_voxel_empty_mean if empty_mean else on_cpu.point_to_voxel
    arrays = [x.numpy() for x in call(tensorview.from_numpy(points))]
    tensors = PointToVoxel(*arguments, device).generate_voxel_with_id(
        torch.tensor(points, device=device), empty_mean=empty_mean
    )
    for results in (arrays, [x.cpu().numpy() for x in tensors]):
        for found, wanted in zip(results, expected, strict=False):
            assert_equal(found, wanted)


def test_the_golden_voxels(shared, torch_device):
    cases = [case for case in golden.cases(shared, "spconv") if "points" in case]
    assert cases
    for case in cases:
        expected = [case[f"expected_{name}"] for name in ("voxels", "coords", "counts", "ids")]
        check_both(case["points"], [case[name] for name in ARGUMENTS], expected, torch_device)


@pytest.mark.parametrize(
    ("count", "axes", "most"), [(0, 3, 9), (400, 3, 20), (400, 2, 99), (30, 1, 4)]
)
@pytest.mark.parametrize("empty_mean", [False, True])
def test_voxels_come_in_the_order_of_their_first_points(
    torch_device, rng, count, axes, most, empty_mean
):
    points = np.float32(rng.integers(-16, 24, (count, 4)) / 16)
    points[::17, 0] = np.nan
    members, ids = {}, np.full(count, -1)
    for row, cell in enumerate(np.floor((points[:, :axes] + 0.5) / np.float32(0.3)).tolist()):
        if all(0 <= x < 5 for x in cell) and (tuple(cell) in members or len(members) < most):
            members.setdefault(tuple(cell), []).append(row)
            ids[row] = list(members).index(tuple(cell))
    voxels = np.zeros((len(members), 3, 4), np.float32)
    for voxel, rows in zip(voxels, members.values(), strict=True):
        voxel[:] = points[rows[:3]].mean(0) if empty_mean else 0
        voxel[: len(rows)] = points[rows[:3]]
    cells = np.int32(list(members)).reshape(-1, axes)[:, ::-1]
    expected = voxels, cells, np.int32([min(len(x), 3) for x in members.values()]), ids

    arguments = [0.3] * axes, [-0.5] * axes + [1] * axes, 4, most, 3
    check_both(points, arguments, expected, torch_device, empty_mean=empty_mean)


def test_the_grid_and_the_way_back():
    generator = PointToVoxel([0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 4, 9, 5)
    assert generator.grid_size == [40, 1600, 1408]
    with pytest.raises(ValueError, match=r"points must have shape \(N, 4\), got \(2, 3\)"):
        generator(torch.zeros(2, 3))
    back = gather_features_by_pc_voxel_id(torch.tensor([[1.0], [2]]), torch.tensor([1, -1, 0]), 7)
    assert back.tolist() == [[2], [7], [1]]
