"""Convolution and pooling over a kernel map."""

from collections.abc import Sequence
from typing import Any, Literal

from nearfield._kernel_map import KernelMap
from nearfield._runtime import plugins
from nearfield._runtime.call import Array, dtype_name
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    LayerOp,
    Names,
    Shapes,
    compute_dtype,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer

__all__ = ["kernel_pool", "voxel_conv", "voxel_conv_gradients"]

_MAP = ("kernel_map", "num_inputs", "num_outputs", "num_cells", "form")
_LINEAR = ("features", "filters", "bias")
_NORM = ("mean", "variance", "epsilon", "scale")
_KEPT = (*_MAP, "features", "filters", *_NORM, "negative_slope", "allow_tf32")
_NO_EPILOGUE = dict.fromkeys([*_NORM, "bias", "residual", "negative_slope"])


def voxel_conv(
    features: Array,
    filters: Array,
    kernel_map: KernelMap,
    *,
    mean: Array | None = None,
    variance: Array | None = None,
    epsilon: float = 1e-5,
    scale: Array | None = None,
    bias: Array | None = None,
    residual: Array | None = None,
    negative_slope: float | None = None,
    allow_tf32: bool = False,
) -> Array:
    """Sum `features[i] @ filters[k]` over the pairs (i, o) that each output o has in the cells k.

    Each sum becomes `(sum - mean) / sqrt(variance + epsilon) * scale + bias + residual`, without
    the parts that are not given, and is activated and rounded once, all in one kernel. Sums are
    taken in float32, or in float64 for that. Results and gradients are deterministic: the same call
    on the same device gives the same bits. It never waits for a GPU.

    Under PyTorch and JAX all arrays but the variance get gradients, of any order. Under PyTorch's
    autocast, features, filters and residual are rounded to its dtype.

    Args:
        features: [N, Cin], for the map's N inputs.
        filters: [cells, Cin, Cout], in the dtype of the features. Those of 16 bits also take
            float32 filters, and round them. Any strides are read in place.
        kernel_map: From `submanifold_map`, `strided_map` or `transposed_map`, or an inverse.
        mean: [Cout], of any floating-point dtype, as a batch norm has it for inference.
        variance: Likewise.
        scale: Likewise.
        bias: Likewise.
        residual: [M, Cout], in the dtype of the features.
        negative_slope: Scales negative results, so that 0 makes a ReLU.
        allow_tf32: Let a GPU round float32 factors to TF32, for relative errors near 1e-3.

    Returns:
        [M, Cout], in the dtype of the features.
    """
    if hasattr(type(features), "__torch_dispatch__"):
        features, filters, residual = plugins.torch.autocast(features, filters, residual)
    return _CONV.dispatch(
        features=features,
        filters=filters,
        mean=mean,
        variance=variance,
        epsilon=None if variance is None else epsilon,
        scale=scale,
        bias=bias,
        residual=residual,
        negative_slope=negative_slope,
        allow_tf32=allow_tf32,
        **_arguments_of("voxel_conv", kernel_map),
    )


def voxel_conv_gradients(
    out_gradient: Array,
    features: Array,
    filters: Array,
    kernel_map: KernelMap,
    *,
    wrt: Sequence[str] = ("features", "filters"),
    allow_tf32: bool = False,
) -> dict[str, Array]:
    """The gradients of `(voxel_conv(...) * out_gradient).sum()`, for any kind of array.

    They are those of a call with at most a bias. `wrt` may name "features", "filters" and "bias".
    The filters' has their dtype, and the others that of the features.
    """
    if isinstance(wrt, str) or not set(wrt) <= set(_LINEAR):
        raise ValueError(
            f"voxel_conv_gradients: wrt must be a list of names from {list(_LINEAR)}, got {wrt!r}"
        )
    fixed = {"allow_tf32": allow_tf32, **_arguments_of("voxel_conv_gradients", kernel_map)}
    return _gradients(out_gradient, features, filters, fixed, wrt)


def kernel_pool(
    features: Array,
    kernel_map: KernelMap,
    *,
    reduce: Literal["max", "mean"] = "max",
    ties: Literal["first", "all"] = "first",
) -> Array:
    """Max or average pooling: reduce `features[i]` over the pairs (i, o) of each output o.

    A NaN is larger than any number, and a row without pairs is 0. It never waits for a GPU, and its
    gradient is deterministic.

    Args:
        features: [N, C], floating-point.
        reduce: The mean divides by the number of pairs, so empty sites do not count.
        ties: Which of several equal maxima get the gradient: the one in the lowest cell, or each
            of them in full, as in spconv.

    Returns:
        [M, C], in the dtype of the features.
    """
    return _POOL.dispatch(
        features=features, reduce=reduce, ties=ties, **_arguments_of("kernel_pool", kernel_map)
    )


def _arguments_of(op: str, kernel_map: KernelMap) -> dict[str, Any]:
    if not isinstance(kernel_map, KernelMap):
        raise TypeError(f"{op}: kernel_map must be a KernelMap, got {type(kernel_map).__name__}")
    return kernel_map._arguments()


def _pick(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names}


def _convolve(features: Array, filters: Array, kept: Arguments) -> Array:
    fixed = _pick(kept, *_MAP, "allow_tf32")
    return _CONV.dispatch(features=features, filters=filters, **fixed, **_NO_EPILOGUE)


def _gradients(
    gradient: Array, features: Array, filters: Array, kept: Arguments, wanted: Names
) -> Gradients:
    found = _CONV_GRADIENTS.dispatch(
        out_gradient=gradient,
        features=features,
        filters=filters,
        of_features="features" in wanted,
        of_filters="filters" in wanted,
        of_bias="bias" in wanted,
        **_pick(kept, *_MAP, "allow_tf32"),
    )
    return {name: x for name, x in zip(_LINEAR, found, strict=True) if x is not None}


class _Conv(LayerOp[Array]):
    differentiable = (*_LINEAR, "mean", "scale", "residual")
    refused = ("variance", "epsilon", "negative_slope")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        shape = arguments["num_outputs"], arguments["filters"].shape[-1]
        return [shaped_like(arguments["features"], shape)]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        """Neither the bias nor the residual, and of the rest only what was given."""
        kept = {name: x for name in _KEPT if (x := arguments[name]) is not None}
        if "negative_slope" in kept:
            kept["out"] = results[0]
        return kept

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        features, filters = kept["features"], kept["filters"]
        if "out" in kept:
            sloped = tracer.cast(gradient * kept["negative_slope"], dtype_name(features.dtype))
            gradient = tracer.xp.where(kept["out"] > 0, gradient, sloped)
        found = {"residual": gradient} if "residual" in wanted else {}
        if kept.keys().isdisjoint(_NORM):
            return found | _gradients(gradient, features, filters, kept, wanted)
        sums = compute_dtype(gradient)
        wide = tracer.cast(gradient, sums)
        normed = wide
        if "variance" in kept:
            normed = wide / tracer.xp.sqrt(tracer.cast(kept["variance"], sums) + kept["epsilon"])
        of_sums = normed * kept.get("scale", 1)
        narrow = tracer.cast(of_sums, dtype_name(features.dtype))
        found |= _gradients(narrow, features, filters, kept, [x for x in wanted if x != "bias"])
        if "bias" in wanted:
            found["bias"] = wide.sum(0)
        if "mean" in wanted:
            found["mean"] = -of_sums.sum(0)
        if "scale" in wanted:
            centred = tracer.cast(_convolve(features, filters, kept), sums) - kept.get("mean", 0)
            found["scale"] = (normed * centred).sum(0)
        return found


class _ConvGradients(LayerOp[Any]):
    differentiable = ("out_gradient", "features", "filters")
    smooth_result = slice(3)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        features, filters = arguments["features"], arguments["filters"]
        shapes = (
            shaped_like(features),
            shaped_like(filters),
            shaped_like(features, filters.shape[-1:]),
        )
        return [
            x if arguments[f"of_{name}"] else None for name, x in zip(_LINEAR, shapes, strict=True)
        ]

    def varies_with(self, arguments: Arguments) -> Sequence[tuple[str, ...]]:
        return [("out_gradient", "filters"), ("out_gradient", "features"), ("out_gradient",)]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        """The convolution is bilinear, so each gradient that arrives stands in for one factor."""
        of_features, of_filters, of_bias = gradient
        first, features, filters = (kept[name] for name in self.differentiable)
        found: Gradients = {}
        terms = [] if of_bias is None else [tracer.xp.broadcast_to(of_bias, first.shape)]
        for factors, other in (
            ((of_features, filters), "filters"),
            ((features, of_filters), "features"),
        ):
            if factors[0] is None or factors[1] is None:
                continue
            if other in wanted:
                found |= _gradients(first, *factors, kept, [other])
            if "out_gradient" in wanted:
                terms.append(_convolve(*factors, kept))
        return found | ({"out_gradient": sum(terms[1:], terms[0])} if terms else {})


class _Pool(LayerOp[Array]):
    differentiable = ("features",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        features = arguments["features"]
        return [shaped_like(features, (arguments["num_outputs"], features.shape[-1]))]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        """Not the result, which an activation may change in place."""
        return {**arguments, "features": None} if arguments["reduce"] == "mean" else dict(arguments)

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        given = {**kept, "out": None}
        if kept["reduce"] == "max":
            given["features"] = tracer.detached(kept["features"])
            given["out"] = self.dispatch(**given)
        return {"features": _POOL_GRADIENT.dispatch(out_gradient=gradient, **given)}


class _PoolGradient(LayerOp[Array]):
    """It counts as differentiable, so that a second derivative is an error and never zero."""

    differentiable = ("out_gradient",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        gradient = arguments["out_gradient"]
        return [shaped_like(gradient, (arguments["num_inputs"], gradient.shape[-1]))]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        raise NotImplementedError("kernel_pool: there are no second derivatives")


_CONV = _Conv("voxel_conv")
_CONV_GRADIENTS = _ConvGradients("voxel_conv_backward")
_POOL = _Pool("kernel_pool")
_POOL_GRADIENT = _PoolGradient("kernel_pool_backward")
