"""A VoxelNeighborhood's cells, and the centres that its stride makes."""

import pickle

import numpy as np
import pytest
import torch
from toolchain import needs_whole_graphs
from torch.nn import functional

import nearfield as nf
from nearfield import torch as nft


@pytest.fixture(autouse=True)
def on_device(torch_device):
    torch.manual_seed(2)
    with torch_device:
        yield


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("size", [0.1, 0.075, 0.3, 49.0])
def test_points_share_a_voxel_exactly_where_voxelize_says_so(dtype, size):
    faces = torch.arange(-200, 200, dtype=torch.float64) * size
    points = functional.pad(torch.cat([faces, faces + size / 2]).to(dtype)[:, None], (0, 2))
    found = nft.VoxelNeighborhood(points, kernel_size=1, voxel_size=size).neighbors
    voxels = nf.voxelize(points, size)
    assert torch.equal(
        voxels.point_voxels[found.indices], voxels.point_voxels[found.query_indices()]
    )
    assert torch.equal(found.counts, voxels.splits.diff()[voxels.point_voxels])


def test_integer_coordinates_are_divided_exactly():
    points = functional.pad(torch.tensor([[48], [49], [97]]), (0, 2))
    near = nft.VoxelNeighborhood(points, kernel_size=1, voxel_size=49)
    assert near.neighbors.counts.tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [(2, 2, 0), (3, 2, 1), (4, 2, 1), (3, 3, 0), (4, 4, 0), (3, 1, 1), ((1, 2, 3), (1, 2, 3), 0)],
)
def test_a_stride_on_a_full_grid_is_that_of_conv3d(size, stride, padding):
    grid = torch.randn(2, 3, 12, 12, 12, dtype=torch.float64)
    points = (torch.cartesian_prod(*[torch.arange(-12, 0)] * 3).flip(1) + 0.5) * 0.1
    near = nft.VoxelNeighborhood(
        points.expand(2, -1, 3), kernel_size=size, stride=stride, voxel_size=0.1
    )
    layer = nft.SparseConv(3, 4, size, dtype=torch.float64)
    expected = functional.conv3d(grid, layer.kernel.permute(4, 3, 0, 1, 2), None, stride, padding)
    torch.testing.assert_close(layer(grid.flatten(2).mT, near), expected.flatten(2).mT)


@pytest.mark.parametrize("batch", ["flat", "ragged", "dense"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
@pytest.mark.parametrize("stride", [2, 3])
@pytest.mark.parametrize("count", [0, 40])
def test_every_point_arrives_at_the_centre_of_its_block(batch, dtype, stride, count):
    cells = torch.randint(-5, 6, (2, count, 3))
    points = cells.to(dtype) if batch == "dense" else cells.flatten(0, 1).to(dtype)
    splits = [0, count, 2 * count] if batch == "ragged" else None
    near = nft.VoxelNeighborhood(points, kernel_size=stride, stride=stride, point_splits=splits)
    near = pickle.loads(pickle.dumps(near))

    clouds = [cells.flatten(0, 1)] if batch == "flat" else cells
    blocks = [np.unique(x.cpu().numpy()[:, ::-1] // stride, axis=0)[:, ::-1] for x in clouds]
    centers = near.centers.flatten(0, -2).cpu().numpy()
    used = ~np.isnan(centers[:, 0])
    np.testing.assert_array_equal(centers[used] // stride, np.concatenate(blocks))
    if batch == "ragged":
        assert near.center_splits.diff().tolist() == list(map(len, blocks))
    else:
        assert near.center_splits is None

    down, up = nft.SparseConv(1, 1, stride), nft.SparseConvTranspose(1, 1, stride)
    for layer in (down, up):
        torch.nn.init.ones_(layer.kernel)
    sums = down(torch.ones(*points.shape[:-1], 1), near)
    assert sums.sum() == 2 * count
    assert (up(torch.ones_like(sums), near) == 1).all()


@needs_whole_graphs
def test_a_stride_is_compiled_and_exported():
    class Down(nft.SparseConv):
        def forward(self, features, points):
            near = nft.VoxelNeighborhood(points, kernel_size=2, stride=2, point_splits=[0, 9, 30])
            return super().forward(features, near), near.centers, near.center_splits

    layer = Down(2, 3, 2)
    inputs, others = ((torch.rand(30, 2), 6 * torch.rand(30, 3)) for _ in range(2))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for traced in (compiled, torch.export.export(layer, inputs).module()):
        torch.testing.assert_close(traced(*others), layer(*others), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 3}, "stride must be at most kernel_size"),
        ({"stride": 0}, "stride must be at least 1"),
        ({"stride": (2, 2)}, "stride must be one or three integers"),
        ({"stride": 2, "query_splits": [0, 1]}, "stride makes the centres"),
        ({"stride": 2, "centers": torch.zeros(1, 3)}, "stride makes the centres"),
    ],
)
def test_a_bad_stride(options, message):
    with pytest.raises(ValueError, match=f"^VoxelNeighborhood: {message}"):
        nft.VoxelNeighborhood(torch.zeros(4, 3), kernel_size=2, **options)
