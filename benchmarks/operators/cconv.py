"""Continuous convolution with the fluid paper's options, a 4x4x4 filter and outputs on the inputs.

The neighbour list, without the point itself, and its window weights are made before the timing.
Forward+backward adds the gradients of features and filters, and the transposing of the list. It
goes through PyTorch's autograd on the devices that PyTorch has.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import open3d_wheel
from benchmarks.case import (
    Baseline,
    Case,
    Row,
    WrongResultError,
    import_torch,
    no_baseline,
    sample_rows,
)
from benchmarks.clouds import Points
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.operators import radius as search

_Array = NDArray[np.floating[Any]]

# Points, radius, input channels, output channels.
_WORKLOADS: dict[str, tuple[Callable[[Data], Points], float, int, int]] = {
    "cconv/fluid14k_96x64": (lambda _: clouds.fluid(24), 0.1125, 96, 64),
    "cconv/fluid262k_64x64": (lambda _: clouds.fluid(64), 0.1125, 64, 64),
    "cconv/fluid262k_4x32": (lambda _: clouds.fluid(64), 0.1125, 4, 32),
    "cconv/fluid262k_64x3": (lambda _: clouds.fluid(64), 0.1125, 64, 3),
    "cconv/terrain_32x32": (clouds.terrain, 2.5, 32, 32),
}
_TOLERANCES = {"float32": 1e-5, "bfloat16": 2**-7}  # Of the largest value.


def reference(
    points: Points, features: _Array, filters: _Array, rows: NDArray[np.int64], radius: float
) -> _Array:
    """The outputs at `rows`, in float64, from a neighbour list of its own."""
    size = len(filters)
    columns = []
    for row, (near, squared) in zip(rows, search.reference(points, rows, radius), strict=True):
        cube = _ball_to_cube((points[near].astype(np.float64) - points[row]) / radius)
        coordinates = np.clip((cube + 0.5) * (size - 1), 0, size - 1)
        x, y, z = np.maximum(0, 1 - abs(coordinates.T[..., None] - np.arange(size)))
        cells = np.einsum("n,nz,ny,nx->zyxn", _window(squared, radius) * (near != row), z, y, x)
        columns.append((cells.reshape(size**3, -1) @ features[near]).ravel())
    return np.asarray(np.stack(columns) @ filters.reshape(-1, filters.shape[-1]))


def _window(squared: _Array, radius: float) -> _Array:
    rest = np.clip(1 - squared / np.float32(radius**2), 0, 1)
    return np.asarray(rest * rest * rest)


def _ball_to_cube(ball: _Array) -> _Array:
    """The volume-preserving map from the unit ball to [-1/2, 1/2]^3, by way of a cylinder."""
    x, y, z = ball.T
    r, rho = np.linalg.norm(ball, axis=1), np.hypot(x, y)
    in_cap = 1.25 * z * z > rho * rho
    with np.errstate(invalid="ignore", divide="ignore"):  # 0/0 on the z axis, where 0 is right.
        half = rho * np.where(in_cap, np.sqrt(3 * r / (r + abs(z))), r / rho) / 2
        x_leads = abs(y) <= abs(x)
        major = half * np.sign(np.where(x_leads, x, y))
        minor = major * (4 / np.pi) * np.arctan(np.where(x_leads, y / x, x / y))
    height = np.where(in_cap, np.sign(z) * r, 1.5 * z) / 2
    cube = [np.where(x_leads, major, minor), np.where(x_leads, minor, major), height]
    return np.asarray(np.nan_to_num(np.stack(cube, axis=1)))


def require_close(found: _Array, expected: _Array, what: str, dtype: str = "float32") -> None:
    error = abs(found - expected).max() / abs(expected).max()
    if not error <= _TOLERANCES[dtype]:
        raise WrongResultError(f"off by {error:.2g} of the largest value in {what}")


class _Factors:
    """Puts features and filters on a device by way of PyTorch, which has bfloat16 and autograd."""

    def __init__(self, device: Device, dtype: str) -> None:
        self._device, self._torch, self._dtype = device, import_torch(), dtype

    def put(self, array: _Array) -> Any:
        tensor = self._torch.from_numpy(array).to(getattr(self._torch, self._dtype))
        name = self._device.name
        return tensor.to(name) if self._device.has_autograd else nf.asarray(tensor, device=name)

    def get(self, array: Any) -> Any:
        on_host = (
            self._torch.from_dlpack(array.to("cpu")) if isinstance(array, nf.Tensor) else array
        )
        return on_host.detach().float().cpu().numpy()


def _prepare(
    workload: str, data: Data, device: Device, backward: bool, dtype: str = "float32"
) -> Case:
    make_points, radius, c_in, c_out = _WORKLOADS[workload]
    points, random = make_points(data), clouds.rng()
    features = random.standard_normal((len(points), c_in), dtype=np.float32)
    filters = random.standard_normal((4, 4, 4, c_in, c_out), dtype=np.float32) * np.float32(0.05)
    gradient = random.standard_normal((len(points), c_out), dtype=np.float32)
    uses_torch = dtype != "float32" or (backward and device.has_autograd)
    factors = _Factors(device, dtype) if uses_torch else device
    if dtype != "float32":
        features, filters, gradient = (
            factors.get(factors.put(x)) for x in (features, filters, gradient)
        )
    rows = sample_rows(len(points), 500)
    expected = reference(points, features, filters, rows, radius)

    our_points = device.put(points)
    our_features, our_filters, our_gradient = map(factors.put, (features, filters, gradient))
    found = nf.radius_search(
        our_points, radius=radius, exclude_self=True, squared=True, index_dtype="int32"
    )
    weights = device.put(_window(device.get(found.distances), radius))
    # Only the list itself, so that nothing else the search knows can spare the timed call work.
    neighbors = nf.Neighbors(found.indices, found.splits)

    lists: tuple[Any, ...] = our_points, our_points, neighbors
    options: dict[str, Any] = {"extent": 2 * radius, "neighbors_importance": weights}
    if backward and device.has_autograd:
        our_features.requires_grad_(), our_filters.requires_grad_()
        torch = import_torch()
        lists = (
            *map(torch.as_tensor, lists[:2]),
            nf.Neighbors(*map(torch.as_tensor, (found.indices, found.splits))),
        )
        options["neighbors_importance"] = torch.as_tensor(weights)

    def call() -> dict[str, Any]:
        inputs = our_features, our_filters, *lists
        if uses_torch and device.name == "cpu":  # where a layer runs on PyTorch's threads
            import_torch().set_num_threads(nf.get_num_threads())
        out = nf.continuous_conv(*inputs, **options)
        if not backward:
            return {"out": out}
        if not device.has_autograd:
            return {"out": out} | nf.conv_gradients(
                nf.continuous_conv, our_gradient, *inputs, **options
            )
        of_features, of_filters = torch.autograd.grad(out, inputs[:2], our_gradient)
        return {"out": out, "features": of_features, "filters": of_filters}

    def check(results: dict[str, Any]) -> None:
        check_on_host({name: factors.get(value) for name, value in results.items()})

    def check_on_host(results: dict[str, Any]) -> None:
        require_close(results["out"][rows], expected, "the result", dtype)
        if not backward:
            return
        # The list is symmetric, so its transpose is the same list with the offsets reversed.
        back = reference(-points, gradient, filters.swapaxes(3, 4), rows, radius)
        require_close(results["features"][rows], back, "the features' gradient", dtype)
        # A filter that copies each cell to a channel gives the cells of the last input channel.
        channel = features[:, -1:].copy()
        copier = np.eye(64, dtype=np.float32).reshape(4, 4, 4, 1, 64)
        cells = nf.continuous_conv(device.put(channel), device.put(copier), *lists, **options)
        sums = device.get(cells).astype(np.float64).T @ gradient
        require_close(
            results["filters"][..., -1, :].reshape(64, -1), sums, "the filters' gradient", dtype
        )

    def baseline(repeat: int | None) -> Baseline:
        arguments = {
            "filters": filters,
            "out_positions": points,
            "extents": np.full((1, 1), 2 * radius, np.float32),
            "offset": np.zeros(3, np.float32),
            "inp_positions": points,
            "inp_features": features,
            "inp_importance": np.empty(0, np.float32),
            "neighbors_index": neighbors.indices,
            "neighbors_importance": weights,
            "neighbors_row_splits": neighbors.splits,
        }
        if backward:
            arguments["out_gradient"] = gradient
        return open3d_wheel.continuous_conv(arguments, check_on_host, repeat)

    return Case(call, check, baseline if dtype == "float32" else no_baseline)


ROWS = [
    Row(workload, name, partial(_prepare, backward=name != "forward"))
    for workload in _WORKLOADS
    for name in ("forward", "forward+backward")
]
ROWS += [
    Row(
        "cconv/fluid262k_64x64",
        f"bf16 {name}",
        partial(_prepare, backward=name != "forward", dtype="bfloat16"),
    )
    for name in ("forward", "forward+backward")
]
