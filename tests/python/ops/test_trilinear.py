import numpy as np
import pytest
import torch
from checks import assert_close

import nearfield as nf

SIZE = np.array([3, 4, 5])


def sampled_by_torch(grids, points):
    """[B, N, C], with zeros around the grids."""
    places = torch.tensor(points / (SIZE - 1) * 2 - 1).flip(-1)[:, None, None]
    channels_first = torch.tensor(grids, dtype=torch.float64).movedim(-1, 1)
    values = torch.nn.functional.grid_sample(channels_first, places, align_corners=True)
    return values[:, :, 0, 0].transpose(1, 2).numpy()


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 1e-3), ("f4", 1e-6), ("f8", 1e-14)])
@pytest.mark.parametrize("margin", [0, 2])
def test_devoxelize_equals_grid_sample(any_device, rng, dtype, tolerance, margin):
    grids = rng.standard_normal((2, *SIZE, 3)).astype(dtype)
    points = (rng.random((2, 200, 3)) * (SIZE - 1 + 2 * margin) - margin).astype(dtype)
    points[:, :50] = points[:, :50].round()
    expected = sampled_by_torch(grids, points)
    for part in (slice(None), 1):
        arrays = map(any_device.put, (grids[part], points[part]))
        found = any_device.get(nf.devoxelize(*arrays, check=margin == 0))
        assert found.dtype == dtype
        assert_close(found, expected[part], tolerance)


def test_corners_stay_at_a_whole_coordinate(any_device):
    corners = nf.trilinear_corners(any_device.put(np.float32([[2, 0.25, 4]])), SIZE.tolist())
    indices, weights = map(any_device.get, corners)
    assert indices.tolist() == [[44, 44, 49, 49, 44, 44, 49, 49]]
    assert weights.tolist() == [[0.75, 0, 0.25, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize("coordinate", [-0.1, 2.1, np.nan, 1e30])
def test_a_point_outside_is_refused(any_device, coordinate):
    points = any_device.put(np.float32([[0, 0, 0], [coordinate, 0, 0]]))
    with pytest.raises(ValueError, match=r"^trilinear_corners: points must lie .* at row 1"):
        nf.trilinear_corners(points, 3)


@pytest.mark.parametrize("size", [-1, 2000, [2, 2]])
def test_a_bad_size_is_refused(size):
    with pytest.raises(ValueError, match=r"^trilinear_corners: (the grid|size) must"):
        nf.trilinear_corners(np.zeros((1, 3)), size)


def test_the_grid_has_a_gradient_and_the_points_say_that_they_have_none(torch_device, rng):
    grid = torch.tensor(rng.random((2, 2, 3, 2)), device=torch_device, requires_grad=True)
    points = torch.tensor(rng.random((5, 3)), device=torch_device)
    assert torch.autograd.gradcheck(lambda values: nf.devoxelize(values, points), [grid])
    with pytest.raises(NotImplementedError, match="points"):
        nf.devoxelize(grid, points.requires_grad_())
