"""nearfield.torch"""

import copy
import io
import pickle
import pickletools

import conv_reference
import numpy as np
import pytest
import reference
import torch
from checks import assert_close
from toolchain import needs_cuda
from torch.nn import functional

import nearfield as nf
from nearfield import torch as nft
from nearfield._conv_call import SharedList
from nearfield._runtime.op import OPS

LAYERS = [nft.ContinuousConv, nft.ContinuousConvTranspose, nft.SparseConv, nft.SparseConvTranspose]


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def where(request):
    torch.manual_seed(3)
    with torch.device(request.param):
        yield


def array(tensor):
    return tensor.detach().cpu().numpy()


def neighborhood_for(layer, points):
    if "Sparse" in layer.__name__:
        return nft.VoxelNeighborhood(points, kernel_size=3, voxel_size=0.2)
    return nft.Neighborhood(points, extent=0.6)


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize("per_centre", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_continuous_layers_equal_the_formula(transposed, per_centre):
    points, centers = torch.rand(50, 3).requires_grad_(), torch.rand(20, 3).requires_grad_()
    extent = torch.rand(20) + 0.5 if per_centre else 0.8
    near = nft.Neighborhood(points, centers, extent=extent, sort="index")
    options = {"align_corners": False, "offset": (0.1, 0.2, 0), "normalize": True}
    layer = LAYERS[transposed](3, 4, (2, 3, 4), **options)
    torch.nn.init.normal_(layer.bias)
    features = torch.randn(20 if transposed else 50, 3, requires_grad=True)
    weights = (torch.rand(len(near.neighbors.indices)) + 1).requires_grad_()
    out = layer(features, near, neighbors_importance=weights)
    gradient = torch.randn_like(out)
    out.backward(gradient)

    extent = array(extent)[:, None] if per_centre else extent
    found = reference.radius_search(array(points), array(centers), radius=extent / 2, sort="index")
    lists, order = found[:2], np.arange(len(weights))
    if transposed:
        order, rows = np.argsort(lists[0], kind="stable"), np.repeat(np.arange(20), found.counts)
        lists = rows[order], np.searchsorted(lists[0][order], np.arange(51))
        points, centers = centers, points
    tensors = {"features": features, "filters": layer.kernel, "points": points}
    tensors |= {"out_points": centers}
    inputs = {name: array(value) for name, value in tensors.items()} | options
    inputs |= {"indices": lists[0], "splits": lists[1], "extent": extent}
    inputs |= {"neighbors_importance": array(weights)[order]}
    op = "continuous_conv" + "_transpose" * transposed
    wrt = [*tensors, "neighbors_importance"]
    with torch.device("cpu"):
        expected = conv_reference.evaluate(op, inputs, array(gradient), wrt)
    assert_close(array(out), expected["out"] + array(layer.bias))
    assert_close(array(weights.grad)[order], expected["neighbors_importance"])
    for name, tensor in tensors.items():
        assert_close(array(tensor.grad), expected[name])


def voxel_centres(shape, step=1):
    """[voxels, 3] as x, y, z, for a grid whose shape is z, y, x."""
    voxels = torch.cartesian_prod(*map(torch.arange, shape)).flip(1) * step
    return (voxels - 3 + 0.5) * 0.1


def as_rows(grid):
    return grid.flatten(2).transpose(1, 2)


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize("size", [(3, 3, 3), (2, 2, 2), (1, 4, 5)])
def test_a_sparse_layer_on_a_full_grid_is_conv3d(size):
    grid = torch.randn(2, 3, 4, 5, 6, dtype=torch.float64)
    layer = nft.SparseConv(3, 7, size, dtype=torch.float64)
    points = voxel_centres(grid.shape[2:]).expand(2, -1, 3)
    out = layer(as_rows(grid), nft.VoxelNeighborhood(points, kernel_size=size, voxel_size=0.1))

    padded = functional.pad(grid, [side for k in size[::-1] for side in ((k - 1) // 2, k // 2)])
    expected = functional.conv3d(padded, layer.kernel.permute(4, 3, 0, 1, 2))
    torch.testing.assert_close(out, as_rows(expected))


@pytest.mark.usefixtures("where")
def test_sparse_layers_go_down_and_up_as_strided_convolutions_do():
    grid = torch.randn(1, 3, 4, 2, 6, dtype=torch.float64)
    down, up = nft.SparseConv(3, 5, 2).double(), nft.SparseConvTranspose(5, 2, 2).double()
    fine, coarse = voxel_centres((4, 2, 6)), voxel_centres((2, 1, 3), step=2)
    near = nft.VoxelNeighborhood(fine, coarse, kernel_size=2, voxel_size=0.1)
    out = up(down(as_rows(grid)[0], near), near)

    middle = functional.conv3d(grid, down.kernel.permute(4, 3, 0, 1, 2), stride=2)
    expected = functional.conv_transpose3d(middle, up.kernel.permute(3, 4, 0, 1, 2), stride=2)
    expected = as_rows(expected)[0]
    torch.testing.assert_close(out, expected)
    kernels = down.kernel, up.kernel
    found, wanted = (torch.autograd.grad(x.square().sum(), kernels) for x in (out, expected))
    torch.testing.assert_close(found, wanted)


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize(
    ("x", "expected"),
    [([0, 1.52], [2, 2]), ([0.99, 2], [1, 1]), ([-0.01, 1], [1, 1]), ([0, np.nan], [1, 0])],
)
def test_a_position_lies_in_the_voxel_of_its_floor(x, expected):
    layer = nft.SparseConv(1, 1, 3, bias=False)
    torch.nn.init.ones_(layer.kernel)
    near = nft.VoxelNeighborhood(functional.pad(torch.tensor(x)[:, None], (0, 2)), kernel_size=3)
    assert layer(torch.ones(2, 1), near).flatten().tolist() == expected


def test_clouds_of_a_ragged_batch_stay_apart():
    points, splits = torch.zeros(5, 3, dtype=torch.int32), [0, 3, 3, 5]
    voxels = nft.VoxelNeighborhood(points, kernel_size=3, point_splits=splits)
    balls = nft.Neighborhood(points.float(), extent=1, point_splits=splits)
    assert voxels.neighbors.counts.tolist() == balls.neighbors.counts.tolist() == [3, 3, 3, 2, 2]


@pytest.mark.parametrize("kind", LAYERS)
def test_layers_share_one_search_and_one_transposition(monkeypatch, kind):
    calls = []
    for name in ("radius_search", "transpose"):
        real = OPS[name].run
        monkeypatch.setattr(OPS[name], "run", lambda *a, f=real, n=name: calls.append(n) or f(*a))
    near, features = neighborhood_for(kind, torch.rand(30, 3)), torch.rand(30, 2)
    for layer in [kind(2, 2, 3) for _ in range(3)]:
        features = layer(features, near)
    features.sum().backward()
    assert calls == ["radius_search", *["transpose"] * (2 if "Transpose" in kind.__name__ else 1)]


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize("kind", LAYERS)
def test_state_dict_pickling_and_deepcopy(kind):
    layer, near = kind(2, 5, 3, normalize=True), neighborhood_for(kind, torch.rand(30, 3))
    features = torch.rand(30, 2)
    out = layer(features, near)
    out.sum().backward()
    assert [(k, v.shape) for k, v in layer.state_dict().items()] == [
        ("kernel", (3, 3, 3, 2, 5)),
        ("bias", (5,)),
    ]

    file, restored = io.BytesIO(), kind(2, 5, 3, normalize=True)
    torch.save(layer.state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in (restored, pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert twin.kernel.data_ptr() != layer.kernel.data_ptr()
        assert torch.equal(twin(features, pickle.loads(pickle.dumps(near))), out)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_pickled_layer_holds_only_public_names(kind):
    stored = [value for _, value, _ in pickletools.genops(pickle.dumps(kind(2, 5, 3)))]
    assert [value for value in stored if "nearfield" in str(value)] == ["nearfield.torch"]
    assert kind.__name__ in stored


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("num_points", [0, 30])
def test_a_training_step_under_autocast(kind, num_points):
    points, dense, layer = torch.rand(num_points, 3), torch.nn.Linear(3, 4), kind(4, 5, 3)
    with torch.autocast(points.device.type, torch.bfloat16):
        out = layer(dense(points), neighborhood_for(kind, points))
    out.sum().backward()
    assert (out.shape, out.dtype) == ((num_points, 5), torch.bfloat16)
    assert layer.kernel.grad.dtype == torch.float32
    assert layer.kernel.grad.any() == dense.weight.grad.any() == (num_points > 0)


POINTS = torch.zeros(4, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nft.SparseConv(0, 1, 3), ValueError, "SparseConv: in_channels must be at least"),
        (lambda: nft.SparseConv(1, 1, (3, 3)), ValueError, "kernel_size must be one or three"),
        (lambda: nft.ContinuousConv(1, 1, 2.5), TypeError, "kernel_size must be an integer"),
        (lambda: nft.ContinuousConv(1, 1, 2, window="x"), ValueError, "window must be one of"),
        (lambda: nft.Neighborhood(POINTS, extent=0), ValueError, "extent must be positive"),
        (lambda: nft.Neighborhood(POINTS, extent=torch.ones(3)), ValueError, r"extent .* \(4,\)"),
        (lambda: nft.Neighborhood(POINTS.T, extent=1), ValueError, "points must have shape"),
        (lambda: nft.Neighborhood(POINTS.numpy(), extent=1), TypeError, "points must be a tensor"),
        (
            lambda: nft.VoxelNeighborhood(POINTS, kernel_size=3, voxel_size=-1),
            ValueError,
            "VoxelNeighborhood: voxel_size must be positive",
        ),
        (
            lambda: nft.ContinuousConv(3, 1, 2)(POINTS, POINTS),
            TypeError,
            "ContinuousConv: neighborhood must be a Neighborhood, got Tensor",
        ),
        (
            lambda: nft.SparseConv(3, 1, 2)(POINTS, nft.VoxelNeighborhood(POINTS, kernel_size=3)),
            ValueError,
            r"neighborhood must have kernel_size \(2, 2, 2\)",
        ),
        (
            lambda: nft.SparseConv(3, 1, 1)(
                POINTS, nft.VoxelNeighborhood(POINTS[:2], kernel_size=1)
            ),
            ValueError,
            r"features must have shape \(2, 3\)",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.usefixtures("where")
@pytest.mark.parametrize("kind", LAYERS[:2])
def test_shared_geometry_follows_the_options(kind):
    points, features = torch.rand(60, 3), torch.randn(60, 5, requires_grad=True)
    near = nft.Neighborhood(points, extent=0.6)
    changes = [{}, {}, {"window": "poly6"}, {"coordinate_mapping": "identity"}, {"normalize": True}]
    changes += [{"align_corners": False, "offset": (x, 0, 0)} for x in (0, 0.3)]
    layers = [kind(5, 6, 4, **change) for change in changes] + [kind(5, 6, 3)]

    def results(layer, neighborhood):
        out = layer(features, neighborhood)
        return out, *torch.autograd.grad(out.square().sum(), [features, layer.kernel])

    for _ in range(2):
        for layer in layers:
            alone = nft.Neighborhood(points, extent=0.6, neighbors=near.neighbors)
            assert all(map(torch.equal, results(layer, near), results(layer, alone)))


def test_a_shared_list_gives_the_same_on_any_device(device, rng):
    points, features = map(device.put, rng.random((2, 60, 3), np.float32))
    found = nf.radius_search(points, radius=0.3)
    shared = SharedList(found, points.shape)
    for size in (4, 3, 4):
        filters = device.put(rng.random((size, size, size, 3, 6), np.float32))
        outs = [
            nf.continuous_conv(features, filters, points, points, x, extent=0.6)
            for x in (found, shared)
        ]
        np.testing.assert_array_equal(*map(device.get, outs))
