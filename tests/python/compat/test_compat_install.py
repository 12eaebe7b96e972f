"""Code that imports the originals by their own names."""

import copy
import sys

import cluster_reference as reference
import pytest
import torch
from toolchain import run, run_python

from nearfield import compat

CLIENT = """
import nearfield.compat
nearfield.compat.install("open3d", "pytorch3d", "pointnet2_ops", "torch_cluster")

import numpy as np, torch
import open3d as o3d
import open3d.ml.torch as ml3d
from open3d.ml.contrib import iou_bev_cpu, subsample
from open3d.ml.torch.layers import FixedRadiusSearch
from open3d.ml.torch.ops import voxelize
from pointnet2_ops import pointnet2_utils
from pointnet2_ops.pointnet2_modules import PointnetSAModule
from pytorch3d.loss import chamfer_distance
from pytorch3d.ops.knn import knn_points
import pytorch3d
import torch_cluster

points = torch.eye(3)
assert len(FixedRadiusSearch()(points, points, 1.0).neighbors_index) == 3
assert ml3d.ops.voxelize is voxelize and ml3d.contrib.subsample is subsample
assert o3d.core.cuda.device_count() == torch.cuda.device_count()
search = o3d.core.nns.NearestNeighborSearch(o3d.core.Tensor.from_numpy(np.eye(3)))
assert search.knn_index()
assert search.knn_search(o3d.core.Tensor.from_numpy(np.eye(3)), 2)[1].numpy().sum() == 6
assert pointnet2_utils.furthest_point_sample(points[None], 2).tolist() == [[0, 2]]
assert chamfer_distance(points[None], 2 * points[None])[0] == 2
assert torch_cluster.knn(points, points, 1).tolist() == [[0, 1, 2]] * 2
assert pytorch3d.ops.knn_points is knn_points
assert pytorch3d.ops.knn.__name__ == "pytorch3d.ops.knn"
assert pytorch3d.ops.other() == "the original's"
try:
    o3d.geometry
except AttributeError as error:
    print(error)
"""


def test_a_client_imports_the_originals(tmp_path):
    """Beside a PyTorch3D of which the rest keeps working, and a PyG that does not load."""
    (tmp_path / "torch_geometric.py").write_text("import torch; torch.removed_long_ago")
    (tmp_path / "pytorch3d" / "ops").mkdir(parents=True)
    (tmp_path / "pytorch3d" / "__init__.py").touch()
    (tmp_path / "pytorch3d" / "ops" / "__init__.py").write_text('other = lambda: "the original\'s"')
    (tmp_path / "client.py").write_text(CLIENT)
    assert "nearfield does not provide open3d.geometry" in run(
        sys.executable, tmp_path / "client.py"
    )


def test_submodules_and_missing_names():
    code = """
        import nearfield.compat, pytest, sys
        nearfield.compat.install("open3d", "pytorch3d", "pointnet2_ops", "torch_cluster", "spconv")
        assert "torch_geometric" not in sys.modules
        from pytorch3d.loss.chamfer import chamfer_distance
        from pytorch3d.ops.ball_query import ball_query
        from pytorch3d.ops.knn import _KNN, knn_gather, knn_points
        from pytorch3d.ops.sample_farthest_points import sample_farthest_points
        from torch_cluster.fps import fps
        from torch_cluster.grid import grid_cluster
        from torch_cluster.knn import knn, knn_graph
        from torch_cluster.nearest import nearest
        from torch_cluster.radius import radius, radius_graph
        import open3d, pytorch3d, torch_cluster
        assert pytorch3d.ops.ball_query is ball_query and torch_cluster.knn is knn
        assert pytorch3d.ops.sample_farthest_points is sample_farthest_points
        print(open3d.__version__, pytorch3d.__version__, torch_cluster.__version__)
        for name in (
            "open3d.geometry", "open3d.ml.tf", "open3d.ml.torch.models", "pytorch3d.ops.cubify",
            "pointnet2_ops.other", "torch_cluster.neighbor_sampler",
        ):
            package, _, last = name.rpartition(".")
            for statement in (f"import {name}", f"from {package} import {last}"):
                with pytest.raises(ImportError, match=f"^nearfield does not provide {name}$"):
                    exec(statement)
            with pytest.raises(AttributeError, match=f"^nearfield does not provide {name}$"):
                eval(name, sys.modules.copy())
        with pytest.raises(ImportError, match="nearfield does not provide spconv.pytorch.hash"):
            import spconv.pytorch.hash
    """
    assert run_python(code).split() == ["0.20.0", "0.7.9", "1.6.3"]


@pytest.mark.parametrize("names", [(), ("kaolin",), (["open3d"],)])
def test_an_unknown_name_is_refused(names):
    with pytest.raises(ValueError, match="names must be some of"):
        compat.install(*names)


@pytest.fixture
def pyg():
    module = pytest.importorskip("torch_geometric.nn")
    compat.install("torch_cluster")
    return module


def train(model, forward, device):
    """The losses and the parameters after some steps."""
    generator = torch.Generator().manual_seed(0)
    model = copy.deepcopy(model).double().to(device)
    optimiser, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(4):
        pos = torch.rand(120, 3, generator=generator, dtype=torch.float64).to(device)
        batch = torch.tensor([0] * 20 + [1] * 100, device=device)
        optimiser.zero_grad()
        losses.append((forward(model, pos, batch) - 1).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    return [tensor.detach().cpu() for tensor in (*losses, *model.parameters())]


def test_pyg_trains_a_pointnet(pyg, torch_device):
    def forward_by(fps, radius):
        def forward(conv, pos, batch):
            picks = fps(pos, batch, 0.25)
            edges = radius(pos, pos[picks], 0.4, batch, batch[picks], 8)
            return conv(None, (pos, pos[picks]), edges.flip(0))

        return forward

    torch.manual_seed(0)
    conv = pyg.PointNetConv(pyg.MLP([3, 8, 4]), add_self_loops=False)
    ours = forward_by(lambda *arguments: pyg.fps(*arguments, random_start=False), pyg.radius)
    expected = train(conv, forward_by(reference.fps, reference.radius), "cpu")
    torch.testing.assert_close(train(conv, ours, torch_device), expected)


def test_pyg_trains_a_dgcnn(pyg, torch_device):
    def ours(convs, x, batch):
        return convs[1](convs[0](x, batch), batch)

    def brute_force(convs, x, batch):
        for conv in convs:
            x = conv.propagate(reference.knn(x, x, conv.k, batch, batch).flip(0), x=(x, x))
        return x

    torch.manual_seed(0)
    convs = torch.nn.ModuleList(
        pyg.DynamicEdgeConv(pyg.MLP(sizes), k=6) for sizes in ([6, 8, 64], [128, 8, 4])
    )
    torch.testing.assert_close(train(convs, ours, torch_device), train(convs, brute_force, "cpu"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pyg_counts_its_samples_in_float32(pyg, torch_device, dtype):
    points = torch.arange(50, dtype=dtype, device=torch_device)[:, None]
    assert len(pyg.fps(points, ratio=0.3)) == 16  # 15 in float64
    assert len(pyg.fps(points, ratio=0.14)) == 7  # 8 in float64
    with pytest.raises(RuntimeError, match="ratio must be above 0"):
        pyg.fps(points, ratio=0.0)


def test_pyg_finds_the_other_ops(pyg):
    import torch_cluster

    pos = torch.tensor([[0.0], [1], [3]])
    assert pyg.knn_graph(pos, 1).tolist() == [[1, 0, 1], [0, 1, 2]]
    assert pyg.radius_graph(pos, 1.5).tolist() == [[1, 0], [0, 1]]
    assert pyg.nearest(pos, pos[1:]).tolist() == [0, 0, 1]
    assert pyg.voxel_grid(pos, 2.0).tolist() == [0, 0, 1]
    assert "batch_size" in torch_cluster.knn.__doc__
