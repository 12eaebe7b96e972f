"""Times calls through `nearfield.compat` beside the native calls that they make, on the CPU.

Where the original has another output format, a third time is that of the native call and the
PyTorch calls that write this format.
"""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch

import nearfield as nf
from benchmarks.case import CPU_THREADS
from benchmarks.timing import time_call
from nearfield.compat import torch_cluster
from nearfield.compat._clusters import _edges
from nearfield.compat.open3d import layers, ops
from nearfield.compat.pointnet2 import pointnet2_utils
from nearfield.compat.pytorch3d import ops as pytorch3d

Call = Callable[[], Any]


def ragged(rows: torch.Tensor) -> Any:
    splits = torch.arange(0, rows.numel() + 1, rows.shape[1])
    return rows.flatten() if (rows[:, -1] >= 0).all() else None, splits, torch.empty(0)


def padded_with_zeros(found: Any) -> Any:
    return found.distances.where(found.indices >= 0, 0), found.indices.clamp(min=0)


FORMATS: dict[str, Callable[[Any], Any]] = {
    "open3d knn_search": lambda found: ragged(found.indices),
    "torch_cluster knn": lambda found: _edges(found.indices),
    "torch_cluster radius": _edges,
    "pytorch3d knn_points": padded_with_zeros,
}


def pairs(size: int) -> Iterator[tuple[str, Call, Call]]:
    points = torch.rand(size, 3, generator=torch.Generator().manual_seed(0))
    batch, radius, splits = points[None], (4 / size) ** (1 / 3), torch.tensor([0, size])
    small: dict[str, Any] = {"index_dtype": "int32"}
    indices_only: dict[str, Any] = {"return_distances": False}
    search, edge, low, high = layers.FixedRadiusSearch(), *torch.tensor([[radius], [0], [1]])
    yield (
        "open3d FixedRadiusSearch",
        lambda: search(points, points, radius),
        lambda: nf.radius_search(points, radius=radius, **small, **indices_only),
    )
    yield (
        "open3d knn_search",
        lambda: ops.knn_search(points, points, 16, splits, splits),
        lambda: nf.knn(points, k=16, **small, **indices_only),
    )
    yield (
        "open3d voxelize",
        lambda: ops.voxelize(points, splits, edge, low, high),
        lambda: nf.voxelize(points, radius, bounds=(0, 1)),
    )
    yield (
        "torch_cluster knn",
        lambda: torch_cluster.knn(points, points, 16),
        lambda: nf.knn(points, k=16, **indices_only),
    )
    yield (
        "torch_cluster radius",
        lambda: torch_cluster.radius(points, points, radius),
        lambda: nf.ball_query(points, points, radius=radius, nsample=32, pad=-1),
    )
    yield (
        "pytorch3d knn_points",
        lambda: pytorch3d.knn_points(batch, batch, K=16),
        lambda: nf.knn(batch, k=16, squared=True),
    )
    yield (
        "pointnet2 ball_query",
        lambda: pointnet2_utils.ball_query(radius, 32, batch, batch),
        lambda: nf.ball_query(batch, batch, radius=radius, nsample=32, **small),
    )
    yield (
        "pointnet2 furthest_point_sample",
        lambda: pointnet2_utils.furthest_point_sample(batch, size // 4),
        lambda: nf.farthest_point_sample(batch, size // 4, **small),
    )


def median_times(calls: list[Call]) -> list[float]:
    """In microseconds. The calls take turns, so that a drifting clock rate reaches all alike."""
    rounds = [[time_call(call, lambda: None, 9)[0].median_ms for call in calls] for _ in range(5)]
    return [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]


def formatted(call: Call, write: Callable[[Any], Any]) -> Call:
    return lambda: write(call())


def main() -> None:
    nf.set_num_threads(CPU_THREADS)
    torch.set_num_threads(CPU_THREADS)
    print(f"{'median us':<34}{'points':>8}{'compat':>9}{'native':>9}{'+format':>9}")
    for size in (100, 50_000):
        for name, compat, native in pairs(size):
            calls = [compat, native] + (
                [formatted(native, FORMATS[name])] if name in FORMATS else []
            )
            print(f"{name:<34}{size:>8}" + "".join(f"{time:9.0f}" for time in median_times(calls)))


if __name__ == "__main__":
    main()
