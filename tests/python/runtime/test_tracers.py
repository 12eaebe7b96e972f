"""A tracer records a call and its arguments as they are, or else it is an error."""

import contextlib
import io
import os

import numpy as np
import pytest
import torch
import traced_cases
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import nearfield as nf
from nearfield import torch as nft
from nearfield.compat.pointnet2.pointnet2_utils import furthest_point_sample

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
needs_jit = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="no torch.jit.trace")

NEAR = nft.Neighborhood(torch.linspace(0, 1, 60).reshape(20, 3), extent=0.5)
LAYER = nft.ContinuousConv(3, 2, 2).requires_grad_(False)
ONES = np.ones((20, 3), np.float32)
UNTRACEABLE = [
    lambda points: torch.from_dlpack(nf.asarray(points)),
    lambda points: torch.as_tensor(nf.index_get(ONES, points[:, 0] > 0.5)),
]


@needs_jit
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda points: nf.knn(points, k=2).distances,
        lambda points: nf.SpatialIndex(points).knn(k=2).distances,
        lambda points: nf.gather(points, torch.arange(3)),
        lambda points: nf.index_get(points, [1]),
        lambda points: nf.voxel_pool(points, 0.5).points,
        lambda points: nf.continuous_conv(
            points, LAYER.kernel, *[NEAR.points] * 2, NEAR._neighbors, extent=1
        ),
        lambda points: nf.sparse_conv(
            points, LAYER.kernel, NEAR._neighbors, NEAR._neighbors.indices % 8
        ),
        lambda points: LAYER(points, NEAR),
        lambda points: torch.from_numpy(nf.knn(ONES, points.detach(), k=1).indices),
        lambda points: UNTRACEABLE[0](points.detach()),
        UNTRACEABLE[1],
    ],
)
def test_torch_jit_trace_is_refused(function, requires_grad):
    with pytest.raises(ValueError, match=r"torch\.jit\.trace cannot record"):
        torch.jit.trace(function, torch.rand(20, 3, requires_grad=requires_grad))


@needs_jit
def test_onnx_export_by_tracing_is_refused():
    class Nearest(torch.nn.Module):
        def forward(self, points):
            return nf.knn(points, k=2).distances

    with pytest.raises(ValueError, match=r"torch\.onnx\.export without dynamo"):
        torch.onnx.export(Nearest(), (torch.rand(20, 3),), io.BytesIO(), dynamo=False)


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("function", [lambda points: nf.knn(points, k=2).distances, *UNTRACEABLE])
def test_make_fx_records_a_call_or_refuses_it(function, pre_dispatch):
    points, others = torch.rand(2, 20, 3)
    try:
        graph = make_fx(function, pre_dispatch=pre_dispatch)(points)
    except ValueError as error:
        assert "PyTorch cannot trace this call" in str(error)  # noqa: PT017
    else:
        assert torch.equal(graph(others), function(others))


@pytest.mark.parametrize("transform", [torch.func.functionalize, torch.func.vmap])
def test_a_transform_gives_the_plain_result_or_an_error(transform):
    points = torch.rand(2, 20, 3)
    with contextlib.suppress(RuntimeError, TypeError, ValueError):
        found = transform(lambda x: nf.knn((x + 1).mul_(2), k=2).distances)(points)
        assert torch.equal(found, nf.knn((points + 1) * 2, k=2).distances)


def test_no_cache_keeps_a_tracers_tensor():
    points = torch.rand(1, 37, 3)
    with FakeTensorMode() as mode:
        furthest_point_sample(mode.from_tensor(points), 5)
    assert torch.equal(furthest_point_sample(points, 5).long(), nf.farthest_point_sample(points, 5))


FAR = np.array([[5e6 + 0.1, 0, 0], [5e6 + 0.2, 0, 0]])
LARGE = np.array([2**40 + 1])


@pytest.mark.parametrize(
    ("function", "argument", "expected"),
    [
        (lambda r: nf.knn(FAR, FAR[1:], k=1, max_radius=r).indices, 1.0, [[1]]),
        (lambda r: nf.SpatialIndex(FAR).knn(FAR[1:], k=1, max_radius=r).indices, 1.0, [[1]]),
        (lambda i: nf.gather(LARGE, i), np.array([0]), LARGE),
        (lambda i: nf.gather(LARGE.astype(np.uint64), i), np.array([0]), LARGE),
        (lambda i: nf.gather(np.array([0.1j]), i), np.array([0]), [0.1j]),
        (lambda x: nf.gather(x, LARGE, check=False), np.array([5, 6]), [0]),
    ],
)
def test_jax_narrows_no_constant(function, argument, expected):
    with pytest.raises(ValueError, match="turn on jax_enable_x64"):
        jax.jit(function)(argument)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(lambda x: function(x))(argument), expected)


def test_jax_takes_constants_that_lose_nothing_or_that_the_op_rounds(rng):
    points, _, features, filters, _ = traced_cases.arrays_for(20)
    radii, weights = rng.random(20) / 2, rng.random((20, 2))

    def function(points):
        found = nf.knn(points, k=2, max_radius=radii)
        options = {"extent": 1 + radii[:, None], "inp_importance": radii}
        return [
            nf.gather(np.array([np.nan, 0.5, -np.inf]), found.indices % 3),
            nf.interpolate(points, found.indices, weights),
            nf.continuous_conv(features, filters, points, points, found, **options),
        ]

    for found, expected in zip(jax.jit(function)(points), function(points), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_no_result_is_narrowed_for_a_concrete_jax_array():
    points = jnp.zeros((1, 3))
    device = "cpu" if jax.default_backend() == "cpu" else "cuda:0"
    for features in (LARGE[None], FAR[:1]):
        with pytest.raises(ValueError, match=r"^voxel_pool: the result holds .* jax_enable_x64"):
            nf.voxel_pool(points, 1, features=nf.asarray(features, device))
    small = nf.voxel_pool(points, 1, features=nf.asarray([[3]], device)).features
    assert (small.tolist(), small.dtype) == ([[3]], np.int32)


def test_a_count_that_jax_cannot_hold_saturates():
    search = jax.jit(lambda x: nf.radius_search(x, radius=1, capacity=0).overflow)
    assert search(jnp.zeros((2**16, 1))) == 2**31 - 1
