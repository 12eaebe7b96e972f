"""Convolutions on points."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from nearfield._conv_call import SharedList
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors, transpose_for
from nearfield._runtime import _core
from nearfield._runtime.call import Array, Call
from nearfield._runtime.kinds import count_rows
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    Names,
    Op,
    Shapes,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer, tracer_of

__all__ = [
    "continuous_conv",
    "continuous_conv_transpose",
    "conv_gradients",
    "sparse_conv",
    "sparse_conv_transpose",
]

CoordinateMapping: TypeAlias = Literal[
    "ball_to_cube_volume_preserving", "ball_to_cube_radial", "identity"
]
Interpolation: TypeAlias = Literal["linear", "linear_border", "nearest_neighbor"]

#: Further arguments, which spare a call transposing the list.
_TRANSPOSED = ("transposed_indices", "transposed_splits", "transposed_order")


def continuous_conv(
    features: Array,
    filters: Array,
    points: Array,
    out_points: Array,
    neighbors: Neighbors | KnnResult,
    *,
    extent: float | Array,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_volume_preserving",
    interpolation: Interpolation = "linear",
    align_corners: bool = True,
    normalize: bool = False,
    offset: Array | Sequence[float] | None = None,
    inp_importance: Array | None = None,
    out_importance: Array | None = None,
    neighbors_importance: Array | None = None,
    window: Literal["poly6"] | None = None,
    allow_tf32: bool = False,
    check: bool = True,
) -> Array:
    """Sum `features[j] @ G(points[j] - out_points[i])` over each output's neighbours.

    The matrix G is sampled from `filters`. Slots with -1 and pairs with a non-finite point are
    skipped, and an empty row gives zeros. In a dense batch, features, both point sets,
    their importances and the result have a leading B.

    Under PyTorch and JAX, gradients reach features, filters, both point sets and the importances,
    with the same bits on every run. For other arrays, see `conv_gradients`.

    Args:
        features: [N, Cin]. 16-bit features are summed in float32.
        filters: [Sz, Sy, Sx, Cin, Cout]; float64 if and only if the features are.
        points: [N, 3]. Offsets are taken in their dtype, so float64 survey coordinates may go with
            float32 features.
        out_points: [M, 3].
        neighbors: A row of points for each output.
        extent: The filter's diameter: a number, or [1 or M, 1 or 3].
        coordinate_mapping: How an offset within the extent is mapped to the filter's cube.
        interpolation: Beyond the outer cells, "linear" is constant and "linear_border" fades out.
        align_corners: Put the outer cells' centres, not their outer faces, on the cube's faces.
        normalize: Divide each row by the sum of `neighbors_importance` times window, if not 0.
        offset: Shift the sample position by x, y, z cells. Ignored with `align_corners`.
        inp_importance: [N]: scales each row of the features.
        out_importance: [M]: scales each row of the result.
        neighbors_importance: [P]: scales each pair.
        window: "poly6" scales each pair by max(0, 1 - r^2)^3, with r = |2 * offset / extent|.
        allow_tf32: Let a GPU round factors to TF32, for relative errors near 1e-3.
        check: Check extent and offset arrays, for one wait on a GPU. If false, rows with a bad
            extent are zero.

    Returns:
        [M, Cout], in the dtype of the features.
    """
    return _OPS["continuous_conv"].dispatch(
        features=features,
        filters=filters,
        points=points,
        out_points=out_points,
        neighbors=neighbors,
        extent=extent,
        coordinate_mapping=coordinate_mapping,
        interpolation=interpolation,
        align_corners=align_corners,
        offset=offset,
        window=window,
        normalize=normalize,
        inp_importance=inp_importance,
        out_importance=out_importance,
        neighbors_importance=neighbors_importance,
        allow_tf32=allow_tf32,
        check=check,
    )


def continuous_conv_transpose(
    features: Array,
    filters: Array,
    points: Array,
    out_points: Array,
    neighbors: Neighbors | KnnResult,
    *,
    extent: float | Array,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_volume_preserving",
    interpolation: Interpolation = "linear",
    align_corners: bool = True,
    normalize: bool = False,
    offset: Array | Sequence[float] | None = None,
    inp_importance: Array | None = None,
    out_importance: Array | None = None,
    neighbors_importance: Array | None = None,
    window: Literal["poly6"] | None = None,
    allow_tf32: bool = False,
    check: bool = True,
) -> Array:
    """Sum `features[j] @ G(out_points[i] - points[j])` over each output's neighbours.

    The arguments are those of `continuous_conv`, and `neighbors` still has a row for each output.
    The filter sits on the inputs, so `extent` is a number or [1 or N, 1 or 3], and `normalize`
    divides each input by the sum of `neighbors_importance` times window over its pairs.

    With `neighbors.transpose()` and the filter's last two axes exchanged, it is the adjoint of
    `continuous_conv`.
    """
    return _OPS["continuous_conv_transpose"].dispatch(
        features=features,
        filters=filters,
        points=points,
        out_points=out_points,
        neighbors=neighbors,
        extent=extent,
        coordinate_mapping=coordinate_mapping,
        interpolation=interpolation,
        align_corners=align_corners,
        offset=offset,
        window=window,
        normalize=normalize,
        inp_importance=inp_importance,
        out_importance=out_importance,
        neighbors_importance=neighbors_importance,
        allow_tf32=allow_tf32,
        check=check,
    )


def sparse_conv(
    features: Array,
    filters: Array,
    neighbors: Neighbors | KnnResult,
    kernel_index: Array,
    *,
    normalize: bool = False,
    inp_importance: Array | None = None,
    out_importance: Array | None = None,
    neighbors_importance: Array | None = None,
    allow_tf32: bool = False,
    check: bool = True,
    may_wait: bool = False,
) -> Array:
    """Sum `features[j] @ filters[kernel_index[n]]` over each output's pairs n = (i, j).

    Pairs of a row that name the same cell add up. Dtypes, dense batches and gradients are as in
    `continuous_conv`. Without importances and `normalize`, a list with no two pairs of a row in one
    cell runs on the faster kernels of `voxel_conv`, unless nearly all cells are empty.

    Args:
        features: [N, Cin].
        filters: [..., Cin, Cout], whose one or more leading axes number the cells in row-major
            order.
        neighbors: A row of points for each output.
        kernel_index: [P], of any integer type: each pair's cell. Ignored at slots with -1.
        normalize: Divide each row by the sum of its `neighbors_importance`, if not 0.
        inp_importance: [N]: scales each row of the features.
        out_importance: [M]: scales each row of the result.
        neighbors_importance: [P]: scales each pair.
        allow_tf32: Let a GPU round factors to TF32, for relative errors near 1e-3.
        check: Check `kernel_index`, for one wait on a GPU. If false, pairs that name no cell are
            skipped.
        may_wait: A GPU has to wait to learn whether the faster kernels apply, and so only tries
            them with `check` or with this. This has no effect while a CUDA graph is captured.

    Returns:
        [M, Cout], in the dtype of the features.
    """
    return _OPS["sparse_conv"].dispatch(
        features=features,
        filters=filters,
        neighbors=neighbors,
        kernel_index=kernel_index,
        may_wait=may_wait,
        normalize=normalize,
        inp_importance=inp_importance,
        out_importance=out_importance,
        neighbors_importance=neighbors_importance,
        allow_tf32=allow_tf32,
        check=check,
    )


def sparse_conv_transpose(
    features: Array,
    filters: Array,
    neighbors: Neighbors | KnnResult,
    kernel_index: Array,
    *,
    normalize: bool = False,
    inp_importance: Array | None = None,
    out_importance: Array | None = None,
    neighbors_importance: Array | None = None,
    allow_tf32: bool = False,
    check: bool = True,
    may_wait: bool = False,
) -> Array:
    """As `sparse_conv`, except that `normalize` divides each input by the weights of its pairs.

    `neighbors` still has a row for each output.
    """
    return _OPS["sparse_conv_transpose"].dispatch(
        features=features,
        filters=filters,
        neighbors=neighbors,
        kernel_index=kernel_index,
        may_wait=may_wait,
        normalize=normalize,
        inp_importance=inp_importance,
        out_importance=out_importance,
        neighbors_importance=neighbors_importance,
        allow_tf32=allow_tf32,
        check=check,
    )


def conv_gradients(
    op: Callable[..., Array],
    out_gradient: Array,
    /,
    *arguments: Any,
    wrt: Sequence[str] = ("features", "filters"),
    **options: Any,
) -> dict[str, Array]:
    """The gradients of `(op(*arguments, **options) * out_gradient).sum()`, for any kind of array.

    Args:
        op: `continuous_conv`, `sparse_conv`, or the transpose of either.
        out_gradient: In the shape of the op's result.
        wrt: Any of "features", "filters", "points", "out_points", "inp_importance",
            "out_importance" and "neighbors_importance" that the call has.

    Returns:
        For each name, an array in the shape and dtype of that argument. None carries a gradient.
    """
    if op not in (continuous_conv, continuous_conv_transpose, sparse_conv, sparse_conv_transpose):
        raise ValueError(f"conv_gradients: op must be one of the four convolutions, got {op!r}")
    try:
        bound = _signature(op).bind(*arguments, **options)
    except TypeError as error:
        raise TypeError(f"conv_gradients: for {op.__name__}, {error}") from None
    bound.apply_defaults()
    gradients = _OPS[op.__name__].gradients
    given = [name for name in gradients.names if bound.arguments[name] is not None]
    if isinstance(wrt, str) or not set(wrt) <= set(given):
        raise ValueError(f"conv_gradients: wrt must be a list of names from {given}, got {wrt!r}")
    return gradients.detached({**bound.arguments, "out_gradient": out_gradient}, wrt)


_signature = functools.cache(inspect.signature)


def _transposed(by_point: Neighbors, order: Array) -> dict[str, Array]:
    return dict(zip(_TRANSPOSED, (by_point.indices, by_point.splits, order), strict=True))


class _Pass(Op[Any]):
    """Takes what a SharedList has kept."""

    def _transposes(self, arguments: Arguments) -> bool:
        return True

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        if isinstance(shared := arguments["neighbors"], SharedList):
            arguments = {**arguments, "geometry_cache": shared.geometry_cache}
            if self._transposes(arguments):
                arguments |= _transposed(*shared.transposed())
        return super().run(call, arguments)


class _Gradients(_Pass):
    """It counts as differentiable, so that a second derivative is an error and never zero."""

    def __init__(self, name: str) -> None:
        self.names = tuple(result.removesuffix("_gradient?") for result in _core.Op(name).results)
        self.differentiable = (*self.names, "out_gradient")
        self.smooth_result = slice(len(self.names))
        super().__init__(name)

    def arguments(self, given: Arguments, wanted: Names) -> dict[str, Any]:
        return {
            **dict.fromkeys(_TRANSPOSED),
            **given,
            "wanted": [name in wanted for name in self.names],
        }

    def detached(self, given: Arguments, wanted: Names) -> Gradients:
        arguments = self.arguments(given, wanted)
        if tracer := self.tracer_of(arguments):
            found = self.dispatch(
                **{
                    name: tracer.detached(x) if tracer.owns(x) else x
                    for name, x in arguments.items()
                }
            )
        else:
            found = self.run(self.begin(arguments), arguments)
        return {name: found[self.names.index(name)] for name in wanted}

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        flags = zip(self.names, arguments["wanted"], strict=True)
        return [shaped_like(arguments[name]) if flag else None for name, flag in flags]

    def varies_with(self, arguments: Arguments) -> Sequence[tuple[str, ...]]:
        return [self.differentiable] * len(self.names)

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        raise NotImplementedError(f"{self.label}: there are no second derivatives")


class _Convolution(_Pass):
    def __init__(self, name: str) -> None:
        self.gradients = _Gradients(f"{name}_backward")
        self.differentiable = self.gradients.names
        self.refused = ("extent", "offset") if "points" in self.differentiable else ()
        super().__init__(name)

    def _transposes(self, arguments: Arguments) -> bool:
        return self.name.endswith("_transpose") and bool(arguments["normalize"])

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        features = arguments["features"]
        if "out_points" in arguments:
            rows = arguments["out_points"].shape[:-1]
        elif features.ndim == 3:
            clouds = features.shape[0]
            rows = clouds, count_rows(arguments["neighbors"]) // max(clouds, 1)
        else:
            rows = (count_rows(arguments["neighbors"]),)
        return (shaped_like(features, (*rows, arguments["filters"].shape[-1])),)

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        given = {**kept, "out_gradient": gradient, "check": False}
        if "may_wait" in kept:
            given["may_wait"] = bool(kept["may_wait"] or kept["check"])
        if "features" in wanted and tracer_of(gradient) is not None:
            # As an op of its own, which a compiler merges among the layers that share a list.
            found = kept["neighbors"]
            found = found._layout() if isinstance(found, SharedList) else found
            # The forward pass has checked the bound.
            given |= _transposed(*transpose_for(found._replace(bound=0), kept["features"].shape))
        results = self.gradients.dispatch(**self.gradients.arguments(given, wanted))
        return dict(zip(self.differentiable, results, strict=True))


_OPS = {
    name: _Convolution(name)
    for op in ("continuous_conv", "sparse_conv")
    for name in (op, f"{op}_transpose")
}
