"""The drop-ins under `torch.export` and `torch.jit.script`, against their own plain calls."""

import inspect
import io

import pytest
import torch
from torch import Tensor

from nearfield.compat import torch_cluster
from nearfield.compat._scripting import scriptable
from nearfield.compat.open3d import layers, ops
from nearfield.compat.pointnet2 import pointnet2_modules as pointnet2
from nearfield.compat.spconv import pytorch as spconv

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:The tensor attribute")
needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="no torch.jit.script")


class Call(torch.nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, features, points):
        return self.call(self.layer, features, points)


def conv(**options):
    return layers.ContinuousConv(3, 4, [3, 3, 3], **options)


def on_voxels(layer, features, points, size=1.0):
    centres = ((points * 9).floor() + 0.5) * size
    return layer(features, centres, centres, size)


def on_sites(layer, features, points):
    sites = torch.nn.functional.pad((points * 20).int(), (1, 0))
    return layer(spconv.SparseConvTensor(features, sites, [20] * 3, 1)).features


def counted(layer, features, points):
    """As in DeepLagrangianFluids, which reads the layer's search."""
    out = layer(features, points, points, 0.2 + features[0, 0] / 10)
    return out, layer.nns.neighbors_row_splits.diff()


def in_two_clouds(layer, features, points):
    splits = torch.tensor([0, 100, points.shape[0]])
    return tuple(layer(points, features, 0.1, splits, splits))


EXPORTED = {
    "one extent": (conv, lambda layer, x, p: layer(x, p, p, 0.3)),
    "a traced extent": (lambda: conv(window_function=torch.cos, align_corners=False), counted),
    "many extents": (
        lambda: conv(window_function=torch.cos, use_dense_layer_for_center=True),
        lambda layer, x, p: layer(x, p, p + 0.01, 0.2 + x[:, 0] / 10),
    ),
    "SparseConv": (lambda: layers.SparseConv(3, 4, [3] * 3), on_voxels),
    "SparseConvTranspose": (
        lambda: layers.SparseConvTranspose(3, 4, [2] * 3, normalize=True),
        lambda layer, x, p: on_voxels(layer, x, p, 1 + x[0, 0]),
    ),
    "KNNSearch": (
        lambda: layers.KNNSearch(return_distances=True),
        lambda layer, x, p: tuple(layer(p, x, 3)),
    ),
    "RadiusSearch": (layers.RadiusSearch, lambda layer, x, p: tuple(layer(p, x, x[:, 0] / 5))),
    "FixedRadiusSearch": (layers.FixedRadiusSearch, in_two_clouds),
    "VoxelPooling": (layers.VoxelPooling, lambda layer, x, p: tuple(layer(p, x, 0.3))),
    "PointnetSAModule": (
        lambda: pointnet2.PointnetSAModule([3, 8], 5, 0.4, 4),
        lambda layer, x, p: layer(p[None], x.T[None]),
    ),
    "PointnetFPModule": (
        lambda: pointnet2.PointnetFPModule([3, 8]),
        lambda layer, x, p: layer(x[None], p[None], None, x.T[None]),
    ),
    "SubMConv3d": (lambda: spconv.SubMConv3d(3, 4, 3), on_sites),
    "SparseConv3d": (lambda: spconv.SparseConv3d(3, 4, 3, 2), on_sites),
}


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_layer_takes_other_clouds(torch_device, name):
    torch.manual_seed(0)
    make, call = EXPORTED[name]
    model = Call(make(), call).eval().to(torch_device)
    first, second = ([torch.rand(n, 3).to(torch_device) for _ in "xp"] for n in (600, 651))
    rows = {0: torch.export.Dim("rows", min=512, max=10**6)}
    program = torch.export.export(model, tuple(first), dynamic_shapes=(rows, rows))
    torch.testing.assert_close(program.module()(*second), model(*second))


def scripted(function):
    """It also goes through a file, where PyTorch drops the defaults of any plain function."""
    stored = io.BytesIO()
    torch.jit.save(torch.jit.script(function), stored)
    loaded = torch.jit.load(io.BytesIO(stored.getvalue()))
    defaults = [parameter.default for parameter in inspect.signature(function).parameters.values()]
    return lambda *arguments: loaded(*arguments, *defaults[len(arguments) :])


@needs_script
def test_what_the_originals_could_script(torch_device):
    torch.manual_seed(0)
    x, y = (torch.rand(size, 3).to(torch_device) for size in (40, 9))
    batch = torch.arange(40, device=torch_device) // 20
    splits, nearest = torch.tensor([0, 15, 40], device=torch_device), ops.three_nn(y[None], x[None])
    boxes = torch.cat([y, y + 1, y[:, :1]], 1)
    corners = ops.trilinear_devoxelize_forward(2, True, y.T[None], x[:8].T[None])
    for function, *arguments in [
        (torch_cluster.knn, x, y, 2),
        (torch_cluster.knn_graph, x, 3, batch, True, "target_to_source"),
        (torch_cluster.radius, x, y, 0.4),
        (torch_cluster.radius_graph, x, 0.4, batch, False, 3),
        (torch_cluster.fps, x, batch, 0.3, False),
        (torch_cluster.fps, x, None, torch.tensor([0.2, 0.5]), False, None, [0, 15, 40]),
        (torch_cluster.grid_cluster, x, y[0]),
        (ops.ball_query, x[None], y[None], 0.4, 3),
        (ops.furthest_point_sampling, x[None], 5),
        (ops.invert_neighbors_list, 2, batch.int(), splits, x),
        (ops.nms, boxes[:, [0, 1, 3, 4, 6]], y[:, 2], 0.3),
        (ops.ragged_to_dense, x, splits, 20, y[0]),
        (ops.reduce_subarrays_sum, x[:, 0], splits),
        (ops.roi_pool, x[None], boxes[None], x[None], 4),
        (ops.three_nn, y[None], x[None]),
        (ops.three_interpolate, x.T[None], nearest.idx, nearest.dist),
        (ops.three_interpolate_grad, y.T[None], nearest.idx, nearest.dist, 40),
        (ops.trilinear_devoxelize_backward, *corners, 2),
    ]:
        found, expected = scripted(function)(*arguments), function(*arguments)
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@needs_script
def test_a_scripted_model_calls_them():
    def model(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nearest = ops.three_nn(x[None], x[None]).idx[0, :, 0]
        return torch_cluster.fps(x, ratio=0.1), torch_cluster.fps(x, ratio=0.1), nearest

    x = torch.rand(50, 3, generator=torch.Generator().manual_seed(0))
    compiled = scripted(model)
    for seed in range(3):  # TorchScript optimises after the first runs, and must keep both draws.
        torch.manual_seed(seed)
        expected = model(x)
        torch.manual_seed(seed)
        torch.testing.assert_close(compiled(x), expected)
    with pytest.raises(RuntimeError, match="k must be at least 1"):
        scripted(torch_cluster.knn)(x, x, 0)


@scriptable("test")
def add_squares(src: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return src**2 if out is None else out.add_(src**2), src.argmax()


@needs_script
def test_a_scripted_call_writes_in_place_and_has_gradients():
    def model(x: Tensor) -> Tensor:
        total, _ = add_squares(x)
        add_squares(2 * x, out=total)
        return total.sum()

    compiled = scripted(model)
    for _ in range(3):
        x = torch.tensor([1.0, 3], requires_grad=True)
        compiled(x).backward()
        assert x.grad.tolist() == [10, 30]
