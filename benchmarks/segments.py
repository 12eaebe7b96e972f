"""Times segment reductions and space-filling curves beside PyTorch's own ops, in one run.

Each result is compared with the peer's. Whatever is derived from the ids or splits is timed, and so
is the check of their values.
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

import nearfield as nf
from benchmarks.case import CPU_THREADS
from benchmarks.timing import time_call
from benchmarks.voxel_scenes import indoor, make_splits

Call = Callable[[], Any]
#: A label, our call, the peers' calls, and the bytes that have to be read and written.
Row = tuple[str, Call, dict[str, Call], int]

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def plain_softmax(x: torch.Tensor, splits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    weights = (x - torch.segment_reduce(x.detach(), "max", offsets=splits, unsafe=True)[ids]).exp()
    return weights / torch.segment_reduce(weights, "sum", offsets=splits, unsafe=True)[ids]


def segment_rows(options: argparse.Namespace) -> Iterator[Row]:
    splits = torch.tensor(make_splits(options.rows, options.length), device=options.device)
    ids, count = torch.repeat_interleave(splits.diff()), len(splits) - 1
    shuffled = ids[torch.randperm(len(ids), device=ids.device)]
    x = torch.randn(len(ids), options.width, device=ids.device).to(_DTYPES[options.dtype])

    def plain(reduce: str) -> Callable[[Any], Any]:
        return lambda x: torch.segment_reduce(x, reduce, offsets=splits, unsafe=True)

    def scattered(x: torch.Tensor, index: torch.Tensor = shuffled) -> torch.Tensor:
        return x.new_zeros(count, x.shape[1]).scatter_add_(0, index[:, None].expand_as(x), x)

    def added(x: torch.Tensor, index: torch.Tensor = shuffled) -> torch.Tensor:
        return x.new_zeros(count, x.shape[1]).index_add_(0, index, x)

    sums = {"segment_reduce": plain("sum"), "scatter_add_": functools.partial(scattered, index=ids)}
    layers: dict[str, tuple[Callable[[Any], Any], dict[str, Any]]] = {
        "segment sum": (lambda x: nf.segment_reduce(x, splits=splits), sums),
        "segment max": (
            lambda x: nf.segment_reduce(x, "max", splits=splits),
            {"segment_reduce": plain("max")},
        ),
        "segment softmax": (
            lambda x: nf.segment_softmax(x, splits=splits),
            {"two of segment_reduce": functools.partial(plain_softmax, splits=splits, ids=ids)},
        ),
        "scatter sum": (
            lambda x: nf.segment_reduce(x, ids=shuffled, num_segments=count),
            {"scatter_add_": scattered, "index_add_": added},
        ),
    }
    leaf = x.detach().requires_grad_()
    for name, (ours, peers) in layers.items():
        gradient = ours(x)
        assert_close(gradient, next(iter(peers.values()))(x.float()))
        size = x.nbytes + gradient.nbytes

        def both(layer: Callable[[Any], Any], gradient: torch.Tensor = gradient) -> Any:
            return torch.autograd.grad(layer(leaf), leaf, gradient)

        forward = {peer: functools.partial(layer, x) for peer, layer in peers.items()}
        yield f"{name}, forward", functools.partial(ours, x), dict(forward), size
        backward = {peer: functools.partial(both, layer) for peer, layer in peers.items()}
        size += size + x.nbytes * (name == "segment softmax")
        yield f"{name}, forward+backward", functools.partial(both, ours), dict(backward), size


def assert_close(found: torch.Tensor, expected: torch.Tensor) -> None:
    tolerance = max(torch.finfo(found.dtype).eps, 1e-4)
    if (expected - found).abs_().max() > tolerance * found.abs().max():
        raise AssertionError("the results differ")


def plain_hilbert(sites: torch.Tensor, bits: int) -> torch.Tensor:
    """Skilling's steps, on whole columns."""
    code, *axes = sites.long().unbind(1)
    for level in range(bits - 1, 0, -1):
        below = (1 << level) - 1
        for axis in range(3):
            is_set = axes[axis] >> level & 1
            swapped = (axes[0] ^ axes[axis]) & below * (1 - is_set)
            axes[axis] = axes[axis] ^ swapped
            axes[0] = axes[0] ^ swapped ^ below * is_set
    parity = torch.zeros_like(code)
    for level in reversed(range(bits)):
        for column in axes:
            parity = parity ^ column >> level & 1
            code = code * 2 + parity
    return code


def curve_rows(options: argparse.Namespace) -> Iterator[Row]:
    sites = torch.tensor(indoor(), device=options.device)
    bits = int(sites.max()).bit_length()
    grid: dict[str, Any] = {"bits": bits, "batch_size": int(sites[:, 0].max()) + 1}
    encode = functools.partial(nf.curve_codes, sites, index_dtype="int32", **grid)
    order = functools.partial(nf.curve_order, sites, **grid)
    plain = functools.partial(plain_hilbert, sites, bits)
    torch.testing.assert_close((encode().long(), order()), (plain(), plain().argsort()))
    yield "hilbert, encode", encode, {"elementwise": plain}, 20 * len(sites)
    yield "hilbert, encode+sort", order, {"elementwise": lambda: plain().argsort()}, 24 * len(sites)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", type=int, default=8_000_000)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--length", type=float, default=16.1, help="of a segment, on average")
    parser.add_argument("--dtype", choices=_DTYPES, default="fp32")
    parser.add_argument("--repeat", type=int, help="timed runs; by default about a second's")
    options = parser.parse_args()
    nf.set_num_threads(CPU_THREADS)
    torch.set_num_threads(CPU_THREADS)
    torch.manual_seed(0)
    wait = torch.cuda.synchronize if options.device == "cuda" else lambda: None

    def median(call: Call) -> float:
        return time_call(call, wait, options.repeat)[0].median_ms

    print(
        "| Median ms | nearfield | GB/s | PyTorch | Its op | Ratio |\n|---|---:|---:|---:|---|---:|"
    )
    for rows in (segment_rows, curve_rows):
        for label, call, peers, size in rows(options):
            ours = median(call)
            best, name = min((median(peer), name) for name, peer in peers.items())
            cells = (
                f"{ours:.4g} | {size / ours / 1e6:.0f} | {best:.4g} | {name} | {best / ours:.2f}"
            )
            print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
