"""`open3d.ml.torch.layers` and `classes`."""

import pickle

import numpy as np
import pytest
import reference
import torch
from checks import assert_close

from nearfield.compat.open3d import layers
from nearfield.compat.open3d.classes import RaggedTensor

ragged = RaggedTensor.from_row_splits


def test_parameters_have_the_original_names_order_and_seeding():
    torch.manual_seed(0)
    layer = layers.ContinuousConv(2, 3, [4, 4, 4], use_dense_layer_for_center=True, name="ignored")
    assert [name for name, _ in layer.named_parameters()] == ["kernel", "bias", "dense.weight"]
    assert set(layer.state_dict()) == {"kernel", "bias", "offset", "dense.weight"}
    assert (layer.filters, layer.normalize, layer.align_corners) == (3, True, True)
    torch.manual_seed(0)
    dense = torch.nn.init.xavier_uniform_(torch.nn.Linear(2, 3, bias=False).weight)
    assert torch.equal(layer.dense.weight, dense)
    assert torch.equal(layer.kernel, torch.empty(4, 4, 4, 2, 3).uniform_(-0.05, 0.05))
    assert torch.equal(pickle.loads(pickle.dumps(layer)).kernel, layer.kernel)

    sparse = layers.SparseConv(2, 3, [2, 2, 2], use_bias=False)
    assert {name: value.shape for name, value in sparse.state_dict().items()} == {
        "kernel": (2, 2, 2, 2, 3),
        "offset": (3,),
    }
    assert sparse.offset.tolist() == [-0.5] * 3


@pytest.mark.parametrize("extents", [0.9, [0.9], np.linspace(0.5, 1.2, 30).tolist()])
def test_continuous_conv_equals_the_reference(torch_device, rng, extents):
    points, features = rng.random((30, 3), np.float32), rng.random((30, 2), np.float32)
    options = {"coordinate_mapping": "ball_to_cube_volume_preserving", "normalize": True}
    layer = layers.ContinuousConv(
        *(2, 3, [3, 3, 3], torch.tanh),
        bias_initializer=torch.nn.init.ones_,
        radius_search_ignore_query_points=True,
        window_function=lambda x: 1 - x,
        use_dense_layer_for_center=True,
        **options,
    )
    kernel, dense = layer.kernel.detach().numpy(), layer.dense.weight.detach().numpy()
    sizes = np.broadcast_to(np.float32(extents), 30)
    found = reference.radius_search(points, radius=sizes / 2, exclude_self=True, squared=True)
    window = 1 - found.distances / np.repeat(sizes / 2, found.counts) ** 2
    arrays = {"features": features, "filters": kernel, "points": points, "out_points": points}
    arrays |= {"indices": found.indices, "splits": found.splits, "extent": sizes[:, None]}
    conv = reference.continuous_conv(**arrays, neighbors_importance=window, **options)

    f, p = (torch.tensor(array, device=torch_device) for array in (features, points))
    out = layer.to(torch_device)(f, p.requires_grad_(), p, torch.tensor(extents))
    assert_close(out.detach().cpu().numpy(), np.tanh(conv + features @ dense.T + 1))
    assert layer.nns.neighbors_row_splits.tolist() == found.splits.tolist()
    assert layer._avg_neighbors == found.counts.mean()
    out.sum().backward()
    assert p.grad is None

    pairs = {"user_neighbors_index": layer.nns[0], "user_neighbors_row_splits": layer.nns[1]}
    weights = layer._conv_values["neighbors_importance"]
    again = layer(f, p, p, torch.tensor(extents), **pairs, user_neighbors_importance=weights)
    assert torch.equal(again, out)


def test_no_outputs(torch_device):
    points = torch.ones(5, 3, device=torch_device)
    layer = layers.ContinuousConv(3, 4, [2, 2, 2]).to(torch_device)
    assert layer(points, points, points[:0], 1.0).shape == (0, 4)


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("transposed", [False, True])
def test_sparse_layers_equal_dense_ones_on_full_grids(torch_device, rng, size, transposed):
    layer = (layers.SparseConvTranspose if transposed else layers.SparseConv)(2, 3, [size] * 3)
    grids = torch.tensor(rng.random((2, 2, 4, 4, 4), np.float32))
    kernel, low = layer.kernel.detach(), (size - 1) // 2
    if transposed:
        whole = torch.nn.functional.conv_transpose3d(grids, kernel.permute(3, 4, 0, 1, 2))
        expected = whole[..., low : low + 4, low : low + 4, low : low + 4]
    else:
        padded = torch.nn.functional.pad(grids, (low, size // 2) * 3)
        expected = torch.nn.functional.conv3d(padded, kernel.permute(4, 3, 0, 1, 2))

    cells = torch.ones(2, 4, 4, 4).nonzero()[:, 1:].flip(1)
    positions = ragged(((cells + 0.5) * 0.2).to(torch_device), [0, 64, 128])
    features = ragged(grids.movedim(1, -1).reshape(-1, 2).to(torch_device), [0, 64, 128])
    out = layer.to(torch_device)(features, positions, positions, 0.2)
    torch.testing.assert_close(out.values.cpu(), expected.movedim(1, -1).reshape(-1, 3))
    torch.testing.assert_close(layer(features[1], positions[1], positions[1], 0.2), out[1])
    with pytest.raises(RuntimeError, match="positions must be RaggedTensors"):
        layer(features, positions.values, positions.values, 0.2)


def test_layers_without_parameters(torch_device):
    points = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1.5, 0, 0]], device=torch_device)
    nearest = layers.KNNSearch(ignore_query_point=True)(points, points, 2)
    assert nearest.neighbors_index.tolist() == [1, 2, 1]
    strict = layers.RadiusSearch()(points, points, torch.ones(3, device=torch_device))
    assert strict.neighbors_row_splits.tolist() == [0, 1, 3, 5]
    assert layers.FixedRadiusSearch()(points, points, 1)[1].tolist() == [0, 2, 5, 7]
    apart = ragged(points, [0, 1, 3])
    assert layers.FixedRadiusSearch()(apart, apart, 1)[1].tolist() == [0, 1, 3, 5]
    positions, features = layers.VoxelPooling()(points, -points[:, :1] - 1, 2)
    assert (positions.tolist(), features.tolist()) == ([[1, 1, 1]], [[-1]])
    with pytest.raises(AssertionError, match="index_dtype"):
        layers.KNNSearch(index_dtype=torch.int16)


def test_ragged_tensor():
    rows = ragged([1, 2, 3], [0, 2, 2, 3])
    assert (rows.dtype, rows.shape, len(rows)) == (torch.float64, [3, None], 3)
    assert [row.tolist() for row in rows] == [[1, 2], [], [3]]
    assert rows[-1].tolist() == [3]
    assert ((rows + rows) * 3 // 4 - torch.ones(3)).values.tolist() == [0, 2, 3]
    copy = rows.clone()
    copy /= 2
    assert (copy[0].tolist(), rows[0].tolist()) == ([0.5, 1], [1, 2])
    assert (ragged(np.ones(2, np.float32), [0, 2]) * 0.1).dtype == torch.float32
    rows.requires_grad = True
    (rows * rows).values.sum().backward()
    assert rows.values.grad.tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: RaggedTensor([1], [0, 1]), ValueError),
        (lambda: ragged([1], [0, 2]), RuntimeError),
        (lambda: ragged([1], np.int32([0, 1])), RuntimeError),
        (lambda: ragged([1], [0, 1]) + ragged([1], [0, 0, 1]), ValueError),
        (lambda: ragged([1], [0, 1]) * "2", ValueError),
    ],
)
def test_a_bad_ragged_tensor(make, error):
    with pytest.raises(error, match=r"^RaggedTensor: "):
        make()
