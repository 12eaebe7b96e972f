"""The sparse voxel, segment and curve workloads without PyTorch, so that any device can run them.

Gradients are called for by name, and the U-Net has only its maps and convolutions.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

import nearfield as nf
from benchmarks import voxel_scenes
from benchmarks.clouds import rng
from benchmarks.device import Device
from benchmarks.voxel_scenes import DECODER, ENCODER, IN_CHANNELS
from nearfield._ops.segments import _EXPAND, _SOFTMAX_BACKWARD

#: Puts a workload's inputs on a device. The call returns a list of its results.
Prepare: TypeAlias = Callable[[Device], Callable[[], list[Any]]]

_LAYERS = [*((width, "fp16") for width in (32, 64, 128, 256))]
_LAYERS += itertools.product((64, 256), ("tf32", "fp32"))


@functools.cache
def _scene(name: str) -> Any:
    return voxel_scenes.SCENES[name]()


@functools.lru_cache(maxsize=4)
def _values(*shape: int, dtype: str = "float16") -> Any:
    """A block of random rows, repeated, since making them all would take most of the run."""
    block = rng().standard_normal((min(shape[0], 4099), *shape[1:]), np.float32)
    scale = (shape[0] * shape[1]) ** -0.5 if len(shape) == 3 else 0.125
    return np.resize((block * scale).astype(dtype), shape)


def _layer(scene: str, width: int, precision: str, steps: str, device: Device) -> Any:
    sites, dtype = device.put(_scene(scene)), "float16" if precision == "fp16" else "float32"
    x = device.put(_values(len(_scene(scene)), width, dtype=dtype))
    filters = device.put(_values(27, width, width, dtype=dtype))
    make_map = functools.partial(nf.submanifold_map, sites, forward_only="backward" not in steps)
    ready, tf32 = make_map(), precision == "tf32"

    def call() -> list[Any]:
        kernel_map = make_map() if "map" in steps else ready
        results = [nf.voxel_conv(x, filters, kernel_map, allow_tf32=tf32)]
        if "backward" in steps:
            results += nf.voxel_conv_gradients(x, x, filters, kernel_map, allow_tf32=tf32).values()
        return results

    return call


def _map(scene: str, steps: str, device: Device) -> Any:
    sites = device.put(_scene(scene))
    halve = functools.partial(nf.strided_map, sites, kernel_size=2, stride=2, forward_only=True)
    if steps == "map":
        return lambda: [np.array(nf.submanifold_map(sites, forward_only=True).num_outputs)]
    if steps == "stride2_map":
        return lambda: [halve().coordinates]
    x, filters = device.put(_values(len(_scene(scene)), 64)), device.put(_values(8, 64, 128))
    ready = halve()
    return lambda: [nf.voxel_conv(x, filters, ready)]


def _unet_layers() -> Iterator[tuple[str, int, int, int]]:
    """The kind of map, its level, and the channels in and out."""

    def blocks(level: int, before: int, width: int, count: int) -> list[Any]:
        return [("same", level, each, width) for each in [before] + [width] * (2 * count - 1)]

    yield "same", 0, IN_CHANNELS, 32
    widths = [32]
    for level, (after, width, count) in enumerate(ENCODER):
        yield "down", level, widths[-1], after
        yield from blocks(level + 1, after, width, count)
        widths.append(width)
    before = widths.pop()
    for level, width in zip((3, 2, 1, 0), DECODER, strict=True):
        yield "up", level, before, width
        yield from blocks(level, width + widths[level], width, 2)
        before = width


def _unet(training: bool, device: Device) -> Any:
    sites = device.put(_scene("indoor"))

    def make_maps() -> dict[tuple[str, int], nf.KernelMap]:
        maps, cells = {}, sites
        for level in range(len(ENCODER) + 1):
            maps["same", level] = nf.submanifold_map(cells, forward_only=not training)
            if level < len(ENCODER):
                maps["down", level] = down = nf.strided_map(cells, kernel_size=2, stride=2)
                maps["up", level], cells = down.inverse(), down.coordinates
        return maps

    ready, layers = make_maps(), []
    for kind, level, before, width in _unet_layers():
        own = ready[kind, level]
        shapes = (own.num_outputs, width), (own.num_inputs, before), (own.num_cells, before, width)
        layers.append(((kind, level), *(device.put(_values(*shape)) for shape in shapes)))

    def call() -> list[Any]:
        maps, results = make_maps(), []
        for key, gradient, x, filters in layers:
            results = [nf.voxel_conv(x, filters, maps[key])]
            if training:
                results += nf.voxel_conv_gradients(gradient, x, filters, maps[key]).values()
        return results

    return call


def _segments(name: str, backward: bool, device: Device) -> Any:
    rows = 8_000_000
    splits = voxel_scenes.make_splits(rows, 16.1)
    x, count = device.put(_values(rows, 64, dtype="float32")), len(splits) - 1
    groups: dict[str, Any] = {"splits": device.put(splits), "ids": None, "num_segments": count}
    if name == "scatter/sum":
        ids = rng().permutation(np.repeat(np.arange(count), np.diff(splits)))
        groups |= {"splits": None, "ids": device.put(ids)}
    kept = {**groups, "is_sorted": False, "check": False}

    def call() -> list[Any]:
        if name == "segment/softmax":
            out = nf.segment_softmax(x, **groups)
            if backward:
                return [_SOFTMAX_BACKWARD.dispatch(out_gradient=x, values=x, log=False, **kept)]
            return [out]
        if name == "segment/max" and backward:
            out, positions = nf.segment_reduce(x, "max", return_positions=True, **groups)
        else:
            out, positions = nf.segment_reduce(x, "max" if "max" in name else "sum", **groups), None
        if backward:
            out = _EXPAND.dispatch(values=out, num_rows=rows, positions=positions, **kept)
        return [out]

    return call


def _curve(function: Callable[..., Any], device: Device) -> Any:
    sites, bits = device.put(_scene("indoor")), int(_scene("indoor").max()).bit_length()
    return lambda: [function(sites, bits=bits, batch_size=4, index_dtype="int32")]


def _rows() -> Iterator[tuple[str, Prepare]]:
    for scene in ("indoor", "lidar", "small"):
        for steps in ("map", "stride2_map", "down 64x128 fp16, forward"):
            yield f"sparse/{scene} {steps}", functools.partial(_map, scene, steps)
        for width, precision in [(64, "fp16"), (64, "fp32")] if scene == "small" else _LAYERS:
            passes = ["forward", "forward+backward"]
            passes += [f"map+{steps}" for steps in passes if (width, precision) == (64, "fp16")]
            for steps in passes:
                prepare = functools.partial(_layer, scene, width, precision, steps)
                yield f"sparse/{scene} {width} {precision}, {steps}", prepare
    yield "sparse/indoor U-Net fp16, inference", functools.partial(_unet, False)
    yield "sparse/indoor U-Net fp16, training", functools.partial(_unet, True)
    for name in ("segment/sum", "segment/max", "segment/softmax", "scatter/sum"):
        yield f"{name} forward", functools.partial(_segments, name, False)
        yield f"{name} forward+backward", functools.partial(_segments, name, True)
    yield "serialize/hilbert encode", functools.partial(_curve, nf.curve_codes)
    yield "serialize/hilbert encode+sort", functools.partial(_curve, nf.curve_order)


TENSOR_ROWS = dict(_rows())
