"""spconv's layers: against its own results, and against dense layers."""

import json
import sys
from collections import OrderedDict

import golden
import numpy as np
import pytest
import torch
from checks import assert_close
from dense_reference import at_sites, dense_conv, distinct_sites, on_grid
from toolchain import run

from nearfield.compat.spconv import constants
from nearfield.compat.spconv import pytorch as spconv

SHAPE = [7, 8, 9]


@pytest.fixture
def x(rng, torch_device):
    torch.manual_seed(0)
    sites = torch.tensor(distinct_sites(rng, 120, SHAPE), device=torch_device)
    features = torch.randn(120, 4).to(torch_device).requires_grad_()
    return spconv.SparseConvTensor(features, sites, SHAPE, 3)


def through(x, *layers):
    return spconv.SparseSequential(*layers).to(x.features.device)(x)


def test_the_golden_layers(shared, torch_device):
    cases = [case for case in golden.cases(shared, "spconv") if "layers" in case]
    assert cases
    for case in cases:
        layers = [getattr(spconv, name)(**options) for name, options in json.loads(case["layers"])]
        network = spconv.SparseSequential(*layers).to(torch_device)
        tensors = {k: torch.tensor(v, device=torch_device) for k, v in case.items() if np.ndim(v)}
        network.load_state_dict({k[6:]: v for k, v in tensors.items() if k.startswith("state.")})
        features, grid = tensors["features"].requires_grad_(), case["spatial_shape"]

        out = network(
            spconv.SparseConvTensor(features, tensors["indices"], grid, case["batch_size"])
        )

        sites, rows = out.indices.cpu().numpy(), out.features
        if case["keeps_rows"]:
            np.testing.assert_array_equal(sites, case["indices"])
            order = np.lexsort(sites.T[::-1])
            sites, rows = sites[order], rows[order]
        np.testing.assert_array_equal(sites, case["expected_indices"], strict=True)
        assert out.spatial_shape == case["expected_spatial_shape"].tolist()
        rows.backward(tensors["out_grad"])
        found = {f"expected_grad.{name}": p.grad for name, p in network.named_parameters()}
        for name, value in {
            "expected": rows,
            "expected_features_grad": features.grad,
            **found,
        }.items():
            assert_close(value.detach().cpu().numpy(), case[name])


def test_down_and_back_equals_dense_layers(x):
    down = spconv.SparseConv3d(4, 5, (3, 2, 1), 2, (1, 0, 0), indice_key="a", bias=False)
    up = spconv.SparseInverseConv3d(5, 2, (3, 2, 1), "a", bias=False)
    window = {"kernel_size": (3, 2, 1), "stride": 2, "padding": (1, 0, 0)}
    grid = on_grid(x.features.cpu(), x.indices.cpu(), SHAPE)
    for layer, kind in ((down, "strided"), (up, "inverse")):
        grid = dense_conv(grid, layer.weight.flatten(1, 3).permute(1, 2, 0), kind, **window)

    out = through(x, down, up)

    assert (out.indices is x.indices, out.spatial_shape, x.indice_dict) == (True, SHAPE, {})
    torch.testing.assert_close(out.features.cpu(), at_sites(grid, x.indices.cpu()))


def test_one_cell_reads_its_weight_as_in_by_out(x):
    for layer in (
        spconv.SubMConv3d(4, 6, 1, padding=1, indice_key="a"),
        spconv.SparseConv3d(4, 6, 1),
    ):
        out = through(x, layer)
        torch.testing.assert_close(out.features, x.features @ layer.weight.view(4, 6) + layer.bias)
        assert (out.indices is x.indices, out.indice_dict) == (True, {})
    down, up = (
        spconv.SparseConv3d(4, 2, 1, 2, indice_key="a"),
        spconv.SparseInverseConv3d(2, 3, 1, "a"),
    )
    assert through(x, down, up).indices is x.indices


def test_a_key_shares_its_map_and_checks_its_users(x):
    first = through(x, spconv.SubMConv3d(4, 4, 3, indice_key="a"))
    second = through(first, spconv.SubMConv3d(4, 4, 3, padding=7, indice_key="a"))
    assert second.find_indice_pair("a") is first.find_indice_pair("a")
    fewer = first.select_by_index(slice(9))
    fewer.indice_dict = first.indice_dict
    coarse = through(x, spconv.SparseMaxPool3d(2, indice_key="a"))
    for tensor, layer, error in [
        (first, spconv.SubMConv3d(4, 4, 5, indice_key="a"), ValueError),
        (first, spconv.SubMConv3d(4, 4, 3, dilation=2, indice_key="a"), ValueError),
        (fewer, spconv.SubMConv3d(4, 4, 3, indice_key="a"), ValueError),
        (coarse, spconv.SparseInverseConv3d(4, 4, 3, "a"), ValueError),
        (coarse, spconv.SubMConv3d(4, 4, 3, indice_key="a"), AssertionError),
        (first, spconv.SparseConv3d(4, 4, 3, indice_key="a"), AssertionError),
        (first, spconv.SparseInverseConv3d(4, 4, 3, "a"), AssertionError),
        (first, spconv.SparseInverseConv3d(4, 4, 3, "b"), AssertionError),
    ]:
        with pytest.raises(error, match="indice_key"):
            through(tensor, layer)


def test_a_key_from_a_frozen_stage_serves_a_trained_one(x):
    with torch.no_grad():
        frozen = through(x, spconv.SubMConv3d(4, 4, 3, indice_key="a"))
    layer = spconv.SubMConv3d(4, 4, 3, indice_key="a")
    through(frozen, layer).features.sum().backward()
    assert layer.weight.grad.abs().min() > 0


def test_indices_may_change_before_the_backward_pass(x):
    layers = spconv.SparseConv3d(4, 4, 3, 2, 1), spconv.SubMConv3d(4, 4, 3)
    expected = torch.autograd.grad(through(x, *layers).features.sum(), x.features)
    out = through(x, *layers)
    out.indices[:, 1:] *= 2
    assert torch.equal(*torch.autograd.grad(out.features.sum(), x.features), *expected)


def test_no_rows_give_no_rows_and_zero_gradients(x):
    network = spconv.SparseSequential(
        spconv.SubMConv3d(4, 5, 3),
        torch.nn.BatchNorm1d(5),
        spconv.SparseConv3d(5, 6, 2, 2, indice_key="a"),
        spconv.SparseInverseConv3d(6, 2, 2, "a"),
        spconv.SparseMaxPool3d(2),
        spconv.ToDense(),
    )
    out = through(x.select_by_index(slice(0)), network)
    out.sum().backward()
    assert (out.shape, out.any()) == ((3, 2, 3, 4, 4), False)
    assert not any(network[at].weight.grad.any() for at in (0, 2, 3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("size", [1, 3])
def test_autocast_gives_its_own_dtype(x, dtype, size):
    layer = spconv.SubMConv3d(4, 4, size).eval()
    with torch.autocast(x.features.device.type, dtype):
        out = through(x, layer).features
        assert layer(x, x).features.dtype == dtype
    out.sum().backward()
    assert (out.dtype, layer.weight.grad.dtype) == (dtype, torch.float32)
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(out.float(), layer(x).features, rtol=0, atol=tolerance)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("after", ["norm relu", "norm", "relu norm", "norm norm relu"])
@pytest.mark.parametrize("size", [1, 3])
def test_inference_gives_what_the_modules_give_one_by_one(x, bias, after, size):
    layers = [spconv.SubMConv3d(4, 6, size, bias=bias)]
    layers += [
        torch.nn.ReLU() if name == "relu" else torch.nn.BatchNorm1d(6) for name in after.split()
    ]
    network = spconv.SparseSequential(*layers).to(x.features.device).eval()
    for name, values in network.state_dict().items():
        if values.ndim == 1:
            values.uniform_(0.5 if name.endswith("var") else -1, 2)
    expected = network(x).features
    with torch.no_grad():
        torch.testing.assert_close(network(x).features, expected)
        for layer in layers:
            seen = []
            with layer.register_forward_hook(lambda *_, seen=seen: seen.append(1)):
                torch.testing.assert_close(network(x).features, expected)
            assert seen == [1]


def test_a_norm_in_training_mode_learns_without_gradients(x):
    norm = torch.nn.BatchNorm1d(6)
    with torch.no_grad():
        through(x, spconv.SubMConv3d(4, 6, 3), norm, torch.nn.ReLU())
    assert norm.num_batches_tracked == 1


def test_pooling(torch_device):
    sites = torch.tensor([[0, 0], [0, 1], [0, 2], [0, 3], [2, 4], [-1, 0]], dtype=torch.int32)
    features = torch.tensor(
        [[3.0], [3], [-1], [0], [-2], [9]], device=torch_device, requires_grad=True
    )
    x = spconv.SparseConvTensor(features, sites.to(torch_device), [6], 3)
    for layer, expected, gradient in [
        (spconv.SparseMaxPool1d(2), [3, 0, 0], [1, 1, 0, 1, 0]),
        (spconv.SparseAvgPool1d(2), [3, -0.5, -2], [0.5, 0.5, 0.5, 0.5, 1]),
        (spconv.SparseGlobalMaxPool(), [3, 0, -2], [0.5, 0.5, 0, 0, 1]),
        (spconv.SparseGlobalAvgPool(), [1.25, 0, -2], [0.25, 0.25, 0.25, 0.25, 1]),
    ]:
        out = layer(x).features if hasattr(layer, "stride") else layer(x)
        assert out.flatten().tolist() == expected
        assert torch.autograd.grad(out.sum(), features)[0].flatten().tolist() == [*gradient, 0]


def test_the_tensor(x):
    expected = on_grid(x.features.cpu(), x.indices.cpu(), SHAPE)
    assert torch.equal(x.dense().cpu(), expected)
    assert torch.equal(x.replace_feature(x.features > 0).dense().cpu(), expected > 0)
    assert x.dense().is_contiguous()
    assert x.dense(channels_first=False).is_contiguous()
    again = spconv.SparseConvTensor.from_dense(x.dense(channels_first=False))
    assert torch.equal((again + again.minus() + again.features).dense(), x.dense())
    assert (x.spatial_size, "replace_feature" in x.__dir__()) == (504, True)
    with pytest.raises(ValueError, match="use replace_feature"):
        x.features = x.features
    for changes in ({"indices": x.indices.long()}, {"spatial_shape": [7, 8]}, {"batch_size": 0}):
        arguments = {"indices": x.indices, "spatial_shape": SHAPE, "batch_size": 3} | changes
        with pytest.raises(AssertionError):
            spconv.SparseConvTensor(x.features, **arguments)


def test_containers_and_sums(x):
    branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    assert torch.equal(
        through(x, branches, spconv.AddTable()).features, x.features + x.features.relu()
    )
    assert through(x, branches, spconv.JoinTable()).features.shape == (120, 8)
    moved = x.shadow_copy()
    moved.indices = x.indices // 2
    moved = through(moved, spconv.SparseMaxPool3d(1))
    total = spconv.functional.sparse_add(x, moved)
    assert torch.equal(total.dense(), x.dense() + moved.dense())
    assert total.indices.tolist() == sorted(total.indices.tolist())

    named = spconv.SparseSequential(OrderedDict(a=torch.nn.ReLU()), b=torch.nn.Tanh())
    named.add(torch.nn.Identity())
    assert ([name for name, _ in named.named_children()], named[-2]) == (["a", "b", "2"], named.b)
    assert torch.equal(named(x).features, named(x.features))


@pytest.mark.parametrize(
    ("layer", "error", "message"),
    [
        (lambda: spconv.SubMConv3d(4, 1, 2), RuntimeError, "kernel_size must be odd"),
        (lambda: spconv.SparseConv3d(4, 1, 8), RuntimeError, "must leave a grid of outputs"),
        (lambda: spconv.SubMConv3d(3, 1, 3), AssertionError, "must have 3 channels"),
        (lambda: spconv.SubMConv2d(4, 1, 3), AssertionError, "must have 2 axes"),
        (lambda: spconv.SubMConv3d(4, 2, 3, groups=2), AssertionError, "groups must be 1"),
        (lambda: spconv.SparseConv3d(4, 2, 1, padding=1), AssertionError, "padding must be 0"),
    ],
)
def test_bad_layers_raise_what_the_original_does(x, layer, error, message):
    with pytest.raises(error, match=message):
        through(x, layer())


def test_rows_beyond_the_shape_are_an_error(x):
    scaled = through(x, spconv.SparseMaxPool3d(2))
    scaled.indices[:, 1:] *= 2
    with pytest.raises(ValueError, match=r"from 0 to below shape \(3, 4, 4\)"):
        scaled.dense()
    x.spatial_shape = np.array([7, 8, 5])
    for layer in (
        spconv.SubMConv3d(4, 1, 3),
        spconv.SparseMaxPool3d(2),
        spconv.SparseGlobalMaxPool(),
    ):
        with pytest.raises(ValueError, match=r"from 0 to below shape \(7, 8, 5\)"):
            through(x, layer)


@pytest.mark.parametrize(("layout", "out_axis"), [("RSCK", -1), ("RSKC", -2)])
def test_weights_in_an_older_layout(monkeypatch, layout, out_axis):
    monkeypatch.setattr(constants, "SAVED_WEIGHT_LAYOUT", layout)
    weight, layer = torch.rand(5, 3, 1, 3, 2), spconv.SubMConv3d(2, 5, (3, 1, 3), bias=False)
    layer.load_state_dict({"weight": weight.movedim(0, out_axis)})
    assert torch.equal(layer.weight, weight)
    inverse = spconv.SparseInverseConv3d(2, 5, 1, "a", bias=False)
    inverse.load_state_dict({"weight": weight[:, :1, :, :1].movedim(0, out_axis)})
    assert torch.equal(inverse.weight, weight[:, :1, :, :1])
    single = spconv.SubMConv3d(2, 5, 1, bias=False)
    single.load_state_dict({"weight": torch.arange(10.0).view(1, 1, 1, 2, 5)})
    assert single.weight.flatten().tolist() == list(range(10))


def test_the_largest_count_of_voxels_is_recorded(x):
    layer = spconv.SparseConv3d(4, 1, 2, 2, record_voxel_count=True)
    count = len(through(x, layer).indices)
    through(x.select_by_index(slice(3)), layer)
    assert layer.state_dict()["max_num_voxels_during_training"].tolist() == [count]
    assert list(spconv.SubMConv3d(1, 1, 3).state_dict()) == ["weight", "bias"]


def test_a_network_compiles_whole(x):
    network = spconv.SparseSequential(
        spconv.SubMConv3d(4, 5, 3, indice_key="a"),
        torch.nn.ReLU(),
        spconv.SparseConv3d(5, 3, 2, 2, indice_key="b"),
        torch.nn.BatchNorm1d(3),
        spconv.SparseInverseConv3d(3, 2, 2, "b"),
        spconv.SubMConv3d(2, 2, 3, indice_key="a"),
    )
    expected = through(x, network).features
    assert torch.equal(
        torch.compile(network, fullgraph=True, backend="eager")(x).features, expected
    )
    torch.compiler.reset()


CLIENT = """
import nearfield.compat
nearfield.compat.install("spconv")

import multiprocessing, numpy as np, torch
import cumm.tensorview as tv
import spconv
assert float(spconv.__version__[2:]) >= 2.2 and spconv.ConvAlgo.Native
spconv.constants.SPCONV_USE_DIRECT_TABLE = False
import spconv.pytorch as spconv
from spconv.pytorch import SparseConv4d, SubMConv4d, SparseConvTranspose2d, functional
from spconv.pytorch.modules import is_spconv_module
from spconv.pytorch.utils import PointToVoxel
from spconv.utils import Point2VoxelCPU3d
try:
    from spconv.utils import VoxelGenerator
except ImportError:
    print("not spconv 1")

layer = spconv.SubMConv3d(1, 1, 3)
assert isinstance(layer, spconv.conv.SparseConvolution) and is_spconv_module(layer)
spconv.SparseModule._version = 2
spconv.SparseModule._load_from_state_dict = lambda self, *_: print("replaced", self._version)
layer.load_state_dict({})

generator = Point2VoxelCPU3d(
    vsize_xyz=[0.1] * 3, coors_range_xyz=np.array([0, 0, 0, 1, 1, 1]), num_point_features=3,
    max_num_points_per_voxel=5, max_num_voxels=900,
)
def count(seed):
    points = np.random.default_rng(seed).random((200_000, 3), np.float32)
    return int(generator.point_to_voxel(tv.from_numpy(points))[2].numpy().sum())
with_threads = count(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(with_threads, pool.apply(count, [1]))
"""


def test_a_client_imports_the_original(tmp_path):
    (tmp_path / "client.py").write_text(CLIENT)
    printed = run(sys.executable, tmp_path / "client.py", timeout=120)
    assert printed.splitlines() == ["not spconv 1", "replaced 2", "4500 4500"]
