"""Times sparse voxel layers through PyTorch, beside spconv and plain PyTorch, in one run.

Ours are the native functions, and the layers of the spconv drop-in. spconv is timed if it is
installed. Each result is compared with gather, product and scatter in PyTorch, whose lists of pairs
are made before the timing.
"""

import argparse
import functools
import importlib
import importlib.util
import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch

import nearfield as nf
from benchmarks import voxel_unet
from benchmarks.case import CPU_THREADS
from benchmarks.timing import time_call
from benchmarks.voxel_scenes import CLASSES, IN_CHANNELS, SCENES
from nearfield.compat.spconv import pytorch as drop_in

Calls = dict[str, Callable[[], Any]]
#: Of the largest value: the rounding of float16, and three digits for TF32.
_TOLERANCES = {"fp32": 1e-5, "tf32": 3e-3, "fp16": 3e-3}
_OURS = ("nearfield", "drop-in")
_PEERS = ("spconv", "PyTorch")


def libraries(options: argparse.Namespace) -> dict[str, Any]:
    found = {"drop-in": drop_in}
    if importlib.util.find_spec("spconv"):
        found["spconv"] = importlib.import_module("spconv.pytorch")
        if options.device == "cpu":  # Its backward pass would ask for a CUDA stream.
            found["spconv"].ops.get_current_stream = lambda: 0
    for library in found.values():
        constants: Any = importlib.import_module(library.__name__.replace("pytorch", "constants"))
        constants.SPCONV_ALLOW_TF32 = options.precision == "tf32"
    return found


def sparse_tensor(library: Any, features: torch.Tensor, sites: torch.Tensor) -> Callable[[], Any]:
    batch, *shape = (sites.amax(0) + 1).tolist()
    shape = [(size + 15) // 16 * 16 for size in shape]
    return lambda: library.SparseConvTensor(features, sites, shape, batch)


def pairs_by_cell(sites: torch.Tensor, size: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Inputs and outputs, by a binary search that shares nothing with nearfield."""
    steps = sites.new_tensor([1 << 45, 1 << 30, 1 << 15, 1], dtype=torch.int64)
    keys = (sites * steps).sum(1)
    ordered, rows = keys.sort()
    pairs = []
    for cell in itertools.product(range(-(size // 2), size // 2 + 1), repeat=3):
        wanted = keys + (steps[1:] * steps.new_tensor(cell)).sum()
        at = torch.searchsorted(ordered, wanted).clamp(max=len(keys) - 1)
        outputs = (ordered[at] == wanted).nonzero()[:, 0]
        pairs.append((rows[at[outputs]], outputs))
    return pairs


def gather_and_scatter(x: torch.Tensor, filters: torch.Tensor, pairs: list[Any]) -> torch.Tensor:
    centre = len(pairs) // 2
    out = x @ filters[centre]
    for cell, (inputs, outputs) in enumerate(pairs):
        if cell != centre:
            out.index_add_(0, outputs, x.index_select(0, inputs) @ filters[cell])
    return out


def plain_gradients(
    gradient: torch.Tensor, x: torch.Tensor, filters: torch.Tensor, pairs: list[Any]
) -> tuple[torch.Tensor, torch.Tensor]:
    """By hand, since autograd would fill a whole gradient for each cell."""
    of_filters = [
        x.T @ gradient if len(i) == len(x) else x.index_select(0, i).T @ gradient.index_select(0, o)
        for i, o in pairs
    ]
    of_features = gather_and_scatter(gradient, filters.mT.flip(0), pairs)
    return of_features, torch.stack(of_filters).permute(2, 0, 1)


def layer_rows(options: argparse.Namespace, sites: torch.Tensor, width: int) -> Iterator[Any]:
    dtype = torch.float16 if options.precision == "fp16" else torch.float32
    x, gradient = torch.randn(2, len(sites), width, device=sites.device).to(dtype)
    size, pairs = options.kernel, pairs_by_cell(sites, options.kernel)
    filters = (torch.randn(size**3, width, width) / (size * width**0.5)).to(x)
    passes: dict[str, Calls] = {
        "forward": {"PyTorch": lambda: [gather_and_scatter(x, filters, pairs)]},
        "forward+backward": {
            "PyTorch": lambda: [
                gather_and_scatter(x, filters, pairs),
                *plain_gradients(gradient, x, filters, pairs),
            ]
        },
        "map+forward": {},
        "map+forward+backward": {},
    }
    leaf, weight = x.detach().requires_grad_(), filters.detach().requires_grad_()
    convolve = functools.partial(nf.voxel_conv, allow_tf32=options.precision == "tf32")
    make_map = functools.partial(nf.submanifold_map, sites, kernel_size=size)
    ready = make_map()

    def native_both(kernel_map: nf.KernelMap) -> list[torch.Tensor]:
        out = convolve(leaf, weight, kernel_map)
        of_features, of_filters = torch.autograd.grad(out, [leaf, weight], gradient)
        return [out, of_features, of_filters.permute(2, 0, 1)]

    passes["forward"]["nearfield"] = lambda: [convolve(x, filters, ready)]
    passes["forward+backward"]["nearfield"] = lambda: native_both(ready)
    passes["map+forward"]["nearfield"] = lambda: [convolve(x, filters, make_map(forward_only=True))]
    passes["map+forward+backward"]["nearfield"] = lambda: native_both(make_map())
    for name, library in libraries(options).items():
        layer = library.SubMConv3d(width, width, size, bias=False, indice_key="a").to(x)
        layer.weight.data.copy_(filters.permute(2, 0, 1).reshape(layer.weight.shape))
        fresh = sparse_tensor(library, leaf, sites)
        mapped = layer(fresh()).replace_feature(leaf)

        def both(make: Any, layer: Any) -> list[torch.Tensor]:
            out = layer(make()).features
            return [out, *torch.autograd.grad(out, [leaf, layer.weight], gradient)]

        def forward(make: Any, layer: Any = layer) -> Callable[[], Any]:
            return torch.no_grad()(lambda: [layer(make()).features])

        passes["forward"][name] = forward(mapped.shadow_copy)
        passes["forward+backward"][name] = functools.partial(both, mapped.shadow_copy, layer)
        passes["map+forward"][name] = forward(fresh)
        passes["map+forward+backward"][name] = functools.partial(both, fresh, layer)
    expected = [
        gather_and_scatter(x.double(), filters.double(), pairs),
        *plain_gradients(gradient.double(), x.double(), filters.double(), pairs),
    ]
    for name, calls in passes.items():
        for ours in _OURS:
            for found, wanted in zip(calls[ours](), expected, strict=False):
                atol = _TOLERANCES[options.precision] * wanted.abs().max().item()
                torch.testing.assert_close(
                    found.double().reshape_as(wanted), wanted, rtol=0, atol=atol
                )
        yield f"{width} {name}", calls


def map_rows(options: argparse.Namespace, sites: torch.Tensor) -> Iterator[Any]:
    """Through the native functions, since spconv's layers cannot do these alone."""
    yield "map", {"nearfield": lambda: nf.submanifold_map(sites, forward_only=True)}
    halve = functools.partial(nf.strided_map, sites, kernel_size=2, stride=2, forward_only=True)
    yield "stride2_map", {"nearfield": halve}
    dtype = torch.float16 if options.precision == "fp16" else torch.float32
    x, filters = (
        torch.randn(size).to(sites.device, dtype) for size in ((len(sites), 64), (8, 64, 128))
    )
    down = functools.partial(
        nf.voxel_conv, x, filters, halve(), allow_tf32=options.precision == "tf32"
    )
    yield "down 64x128 forward", {"nearfield": down}


def unet_rows(options: argparse.Namespace, sites: torch.Tensor) -> Iterator[Any]:
    features = torch.randn(len(sites), IN_CHANNELS, device=sites.device)
    labels = torch.randint(CLASSES, (len(sites),), device=sites.device)
    dtype = torch.float16 if options.precision == "fp16" else torch.float32
    inference: Calls = {}
    training: Calls = {}
    for name, library in libraries(options).items():
        frozen = voxel_unet.UNet(library).to(sites.device, dtype).eval()
        narrow = sparse_tensor(library, features.to(dtype), sites)
        inference[name] = torch.no_grad()(lambda net=frozen, make=narrow: net(make()))

        def step(
            net: Any = voxel_unet.UNet(library).to(sites.device),  # noqa: B008
            make: Any = sparse_tensor(library, features, sites),  # noqa: B008
        ) -> None:
            with torch.autocast(sites.device.type, torch.float16, enabled=dtype == torch.float16):
                loss = torch.nn.functional.cross_entropy(net(make()), labels)
            torch.autograd.grad(1024 * loss, list(net.parameters()))

        training[name] = step
    yield "U-Net inference", inference
    yield "U-Net training", training


def report(label: str, calls: Calls, options: argparse.Namespace) -> float | None:
    """Prints a row, and returns the best peer's time over ours."""
    wait = torch.cuda.synchronize if options.device == "cuda" else lambda: None
    times = {name: time_call(f, wait, options.repeat)[0].median_ms for name, f in calls.items()}
    cells = [f"{times[x]:.4g}" if x in times else "" for x in (*_OURS, *_PEERS)]
    peers = [times[x] for x in _PEERS if x in times]
    ratio = min(peers) / next(times[x] for x in _OURS if x in times) if peers else None
    print(f"| {label} | {' | '.join(cells)} | {f'{ratio:.2f}' if ratio else ''} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=["indoor", "lidar", "small"])
    parser.add_argument("--widths", nargs="*", type=int, default=[32, 64, 128, 256])
    parser.add_argument("--kernel", type=int, choices=[3, 5, 7], default=3)
    parser.add_argument("--precision", choices=_TOLERANCES, default="fp32")
    parser.add_argument("--maps", action="store_true", help="also time maps and a strided layer")
    parser.add_argument("--unet", action="store_true", help="also time a whole network")
    parser.add_argument("--repeat", type=int, help="timed runs; by default about a second's")
    options = parser.parse_args()
    nf.set_num_threads(CPU_THREADS)
    torch.set_num_threads(CPU_THREADS)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = options.precision == "tf32"

    print("| Median ms |", " | ".join((*_OURS, *_PEERS)), "| Best peer / ours |")
    print("|---|" + "---:|" * 5)
    ratios = []
    for scene in options.scenes:
        sites = torch.tensor(SCENES[scene](), device=options.device)
        rows = [layer_rows(options, sites, width) for width in options.widths]
        rows += [map_rows(options, sites)] if options.maps else []
        rows += [unet_rows(options, sites)] if options.unet else []
        for label, calls in itertools.chain(*rows):
            ratios.append(report(f"{scene} {label}", calls, options))
    if known := [ratio for ratio in ratios if ratio]:
        print(f"\nGeometric mean: {statistics.geometric_mean(known):.2f}")


if __name__ == "__main__":
    main()
