"""Shows how time and memory grow with size, k, radius, channels and threads, and on other scans."""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

import nearfield as nf
from benchmarks import clouds
from benchmarks.data import Data
from benchmarks.timing import time_call
from nearfield import _core

#: A call, and its units of work: pairs, picks, multiply-adds or elements.
Job = tuple[Callable[..., Any], float]
#: Its name, what makes a job from a value, and the values.
Series = tuple[str, Callable[[Any], Job], list[Any]]


def radius_for(size: int, neighbors: int = 32) -> float:
    """In the unit cube."""
    return float((neighbors / size / (4 * math.pi / 3)) ** (1 / 3))


def knn(points: torch.Tensor, k: int = 16) -> Job:
    return partial(nf.knn, points, k=k, squared=True, index_dtype="int32"), len(points) * k


def radius_search(points: torch.Tensor, radius: float) -> Job:
    call = partial(nf.radius_search, points, radius=radius, squared=True, index_dtype="int32")
    return call, len(call().indices)


def ball_query(points: torch.Tensor, radius: float, nsample: int = 32) -> Job:
    centers = points[::4].contiguous()
    call = partial(nf.ball_query, points, centers, radius=radius, nsample=nsample)
    return partial(call, index_dtype="int32"), len(centers) * nsample


def sampling(points: torch.Tensor) -> Job:
    return partial(nf.farthest_point_sample, points, len(points) // 32), len(points) // 32


def convolution(points: torch.Tensor, radius: float, channels: int, backward: bool) -> Job:
    found = nf.radius_search(points, radius=radius, index_dtype="int32", return_distances=False)
    features = torch.rand(len(points), channels)
    arguments = features, torch.rand(4, 4, 4, channels, channels), points, points, found
    call = partial(nf.continuous_conv, *arguments, extent=2 * radius)
    if backward:
        call = partial(nf.conv_gradients, call.func, features, *arguments, **call.keywords)
    return call, (len(points) * 64 * channels + len(found.indices) * 8) * channels


def nonzero(size: int) -> Job:
    mask = torch.empty(size, dtype=torch.uint8).random_(100) == 0
    return partial(nf.nonzero, mask), size


def get_rows(size: int, width: int) -> Job:
    return partial(
        nf.index_get, torch.rand(size // 4, width), torch.randint(size // 4, [size])
    ), size


def set_rows(size: int, width: int) -> Job:
    arguments = (
        torch.empty(2 * size, width),
        torch.randperm(2 * size)[:size],
        torch.ones(size, width),
    )
    return partial(nf.index_set, *arguments), size


def on_uniform(job: Callable[..., Job], size: int, *arguments: Any) -> Job:
    return job(torch.rand(size, 3), radius_for(size), *arguments)


def by_size(largest: int) -> Iterator[Series]:
    def sizes(share: float) -> list[int]:
        return [1024 << n for n in range(40) if 1024 << n <= share * largest]

    yield "knn by size", lambda n: knn(torch.rand(n, 3)), sizes(1)
    yield "radius by size", lambda n: on_uniform(radius_search, n), sizes(1)
    yield "ball_query by size", lambda n: on_uniform(ball_query, n), sizes(1 / 8)
    yield "fps by size", lambda n: sampling(torch.rand(n, 3)), sizes(1 / 8)
    yield "cconv by size", lambda n: on_uniform(convolution, n, 32, False), sizes(1 / 16)
    yield "cconv backward by size", lambda n: on_uniform(convolution, n, 32, True), sizes(1 / 16)
    yield "nonzero by size", nonzero, sizes(32)[10:]
    for width, share in ((3, 4), (64, 1)):
        yield f"index_get rows{width} by size", partial(get_rows, width=width), sizes(share)[8:]
        yield f"index_set rows{width} by size", partial(set_rows, width=width), sizes(share / 4)[8:]


def by_option(data: Data) -> Iterator[Series]:
    terrain, fluid = torch.tensor(clouds.terrain(data)), torch.tensor(clouds.fluid(64))
    channels = [8, 16, 32, 48, 64, 80, 128]
    yield "knn by k", partial(knn, terrain), [2**n for n in range(2, 11)]
    yield "radius by radius", partial(radius_search, terrain), [1.25, 1.8, 2.5, 3.5, 5, 7, 10]
    yield "ball_query by nsample", partial(ball_query, terrain, 5), [8, 16, 32, 64, 128]
    yield "cconv by channels", lambda n: convolution(fluid, 0.1125, n, False), channels
    yield "cconv backward by channels", lambda n: convolution(fluid, 0.1125, n, True), channels

    rotation = torch.linalg.qr(torch.randn(3, 3, device="cpu"))[0].to(terrain.device)
    scans = {
        "stored": (terrain, 2.5),
        "shuffled": (terrain[torch.randperm(len(terrain))], 2.5),
        "rotated": (terrain @ rotation, 2.5),
        "x1000": (terrain * 1000, 2500),
        "/1000": (terrain / 1000, 0.0025),
    }
    yield "knn by scan", lambda name: knn(scans[name][0]), [*scans]
    yield "radius by scan", lambda name: radius_search(*scans[name]), [*scans]
    yield "ball_query by scan", lambda name: ball_query(*scans[name]), [*scans]
    yield "fps by scan", lambda name: sampling(scans[name][0]), [*scans]
    yield "cconv by scan", lambda name: convolution(*scans[name], 32, False), [*scans]


def by_cloud(size: int = 500_000) -> Iterator[Series]:
    points = torch.rand(size, 3)
    kinds = {
        "uniform": points,
        "on a line": points[:, :1].repeat(1, 3),
        "one point repeated": points[:1].repeat(size, 1),
        "two clusters far apart": points + 1e4 * (torch.rand(size, 1) < 0.5),
    }
    radius = radius_for(size)
    yield "knn by cloud", lambda name: knn(kinds[name]), [*kinds]
    yield "ball_query by cloud", lambda name: ball_query(kinds[name], radius), [*kinds]
    yield "fps by cloud", lambda name: sampling(kinds[name]), [*kinds]


def by_threads(data: Data) -> Iterator[Series]:
    def with_setting(job: Callable[[], Job], setting: str) -> Job:
        kernels, threads = setting.split()
        _core.use_kernels("cpu", kernels)
        nf.set_num_threads(int(threads))
        return job()

    terrain, fluid = torch.tensor(clouds.terrain(data)), torch.tensor(clouds.fluid(40))
    jobs: dict[str, Callable[[], Job]] = {
        "knn": partial(knn, terrain),
        "radius": partial(radius_search, terrain, 2.5),
        "ball_query": partial(ball_query, terrain, 2.5),
        "fps": lambda: (partial(nf.farthest_point_sample, torch.rand(32, 4096, 3), 1024), 32768),
        "cconv": partial(convolution, fluid, 0.1125, 32, False),
        "cconv backward": partial(convolution, fluid, 0.1125, 32, True),
        "nonzero": partial(nonzero, 2**26),
        "index_get": partial(get_rows, 2**22, 3),
    }
    counts = sorted({1, 2, nf.get_num_threads()})
    settings = [f"{kernels} {n}" for kernels in _core.kernel_sets("cpu")[:2] for n in counts]
    for name, job in jobs.items():
        yield f"{name} by threads", partial(with_setting, cache(job)), settings


def measure(job: Job, device: torch.device) -> tuple[float, float]:
    """Milliseconds, and on a GPU the peak megabytes of results and scratch."""
    if device.type == "cpu":
        return time_call(job[0], lambda: None, 3)[0].median_ms, math.nan
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    timing, _ = time_call(job[0], torch.cuda.synchronize, 3)
    return timing.median_ms, (torch.cuda.max_memory_allocated() - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("names", nargs="*", help="only series containing one of these")
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda")
    parser.add_argument("--largest", type=int, default=2**24, help="points in a search")
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="holds the scans")
    args = parser.parse_args()
    torch.manual_seed(0)
    with args.device:
        series = [*by_size(args.largest), *by_option(Data(args.data)), *by_cloud()]
    if args.device.type == "cpu":
        series += by_threads(Data(args.data))
    for name, make, values in series:
        if not any(part in name for part in args.names or [""]):
            continue
        print(f"\n{name:<28}{'ms':>10}{'MB':>9}{'ns a unit':>11}{'of last':>9}")
        last = math.nan
        for value in values:
            with args.device:
                job = make(value)
            ms, megabytes = measure(job, args.device)
            cost = 1e6 * ms / job[1]
            print(
                f"{value:>28}{ms:10.3f}{megabytes:9.0f}{cost:11.3g}{cost / last:9.2f}", flush=True
            )
            last = cost
            del job


if __name__ == "__main__":
    main()
