"""Inputs that a simple index is slow on. Points are uniform, mostly in the unit cube."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from scipy.spatial import cKDTree

import nearfield as nf
import nearfield.torch as nft
from benchmarks.cliffs.job import Beside, Call

Case = tuple[Call, Beside]


def _scipy(points: torch.Tensor, search: Callable[[Any, Any], Any], **options: Any) -> Beside:
    array = points.cpu().numpy()
    return Beside("SciPy's k-d tree on the CPU", lambda: search(cKDTree(array, **options), array))


def _nearest(size: int, scales: list[int], clouds: int = 1) -> Case:
    points = torch.rand(size, len(scales)) * torch.tensor(scales)
    ends = (torch.linspace(0, 1, clouds + 1) ** 2 * size).long().tolist()
    call = partial(nf.knn, points, k=16, point_splits=ends if clouds > 1 else None)
    parts = [points[begin:end] for begin, end in itertools.pairwise(ends)]
    trees = [_scipy(part, lambda tree, array: tree.query(array, 16)) for part in parts]
    return call, Beside(trees[0].name, lambda: [tree.call() for tree in trees])


def _scaled(factor: float) -> Case:
    points = torch.rand(100_000, 3, dtype=torch.float64)
    unscaled = Beside("the same unscaled", partial(nf.knn, points, k=16))
    return partial(nf.knn, points * factor, k=16), unscaled


def _capped() -> Case:
    points = torch.rand(100_000, 3)
    search = partial(nf.radius_search, points, radius=0.2)
    apart = Beside(
        "knn and the counts", lambda: (nf.knn(points, k=32, max_radius=0.2), search(capacity=0))
    )
    return partial(search, max_neighbors=32), apart


def _within_in_6() -> Case:
    points = torch.rand(50_000, 6)
    tree = _scipy(points, lambda tree, _: tree.query_pairs(0.2, output_type="ndarray"))
    return partial(nf.radius_search, points, radius=0.2), tree


def _within_in_64() -> Case:
    points = torch.rand(5000, 64)
    matrix = Beside("torch.cdist", lambda: (torch.cdist(points, points) <= 2.5).nonzero())
    return partial(nf.radius_search, points, radius=2.5), matrix


def _best_boxes() -> Case:
    boxes = torch.rand(50_000, 5) * torch.tensor([200, 200, 3, 3, 6]) + torch.tensor(
        [0, 0, 1, 1, 0]
    )
    scores = torch.rand(50_000)

    def of_the_best() -> Any:
        best = scores.topk(1000).indices
        return nf.nms(boxes[best], scores[best], 0.5, capacity=100)

    return partial(nf.nms, boxes, scores, 0.5, capacity=100), Beside("the best 1,000", of_the_best)


def _points_in_boxes() -> Case:
    points = torch.rand(1_000_000, 3) * torch.tensor([100, 100, 4])
    boxes = torch.rand(1000, 7) * torch.tensor([100, 100, 2, 0, 0, 0, 6])
    boxes[:, 3:6] = torch.tensor([4, 2, 2])
    centers = boxes[:, :3] + torch.tensor([0, 0, 1])
    balls = partial(nf.ball_query, points, centers, radius=6**0.5, nsample=512)
    return partial(nf.points_in_boxes, points, boxes, 512), Beside("ball_query", balls)


def _large_kernel() -> Case:
    sites = torch.stack(torch.unravel_index(torch.randperm(200**3)[:50_000], (200,) * 3), 1)
    near, features = nft.VoxelNeighborhood(sites, kernel_size=7), torch.rand(50_000, 64)
    layer = nft.SparseConv(64, 64, 7).requires_grad_(False)
    pairs, weights = near.neighbors, torch.rand(343, 64, 64)
    by_cell = [(near.kernel_index == cell).nonzero()[:, 0] for cell in range(343)]
    lists = [(pairs.query_indices()[slots], pairs.indices[slots]) for slots in by_cell]

    def cell_by_cell() -> None:
        out = torch.zeros_like(features)
        for (rows, indices), matrix in zip(lists, weights, strict=True):
            out.index_add_(0, rows, features[indices] @ matrix)

    return partial(layer, features, near), Beside("index_add_ for each cell", cell_by_cell)


def _flat_kernel() -> Case:
    sites = torch.cartesian_prod(*[torch.arange(24)] * 3)
    cube = Beside("kernel_size=3", partial(nft.VoxelNeighborhood, sites, kernel_size=3))
    return partial(nft.VoxelNeighborhood, sites, kernel_size=(1, 1, 15)), cube


def _in_box(box: list[list[float]]) -> Case:
    shares, cube = torch.rand(1000, 3, dtype=torch.float64), [1, 1, 1]
    points = shares @ shares.new_tensor(box)
    unit = Beside("the unit cube", partial(nf.knn, shares, k=8, box=cube))
    return partial(nf.knn, points, k=8, box=box), unit


def _in_box_of_8() -> Case:
    points = torch.rand(1000, 8, dtype=torch.float64)
    tree = _scipy(points, lambda tree, array: tree.query(array, 8), boxsize=1)
    return partial(nf.knn, points, k=8, box=[1] * 8), tree


def _own_radii() -> Case:
    points, radii = torch.rand(100_000, 3), 0.04 + 0.02 * torch.rand(100_000)
    search = partial(nf.radius_search, points, box=[1, 1, 1])
    return partial(search, radius=radii), Beside("one radius", partial(search, radius=0.05))


def _sampling(scales: list[float]) -> Case:
    points = torch.rand(100_000, len(scales)) * torch.tensor(scales)

    def pick_by_pick() -> None:
        nearest, picked = torch.full([len(points)], torch.inf), points[0]
        for _ in range(1024):
            nearest = nearest.minimum((points - picked).square().sum(1))
            picked = points.index_select(0, nearest.argmax()[None])

    return partial(nf.farthest_point_sample, points, 1024), Beside("a PyTorch loop", pick_by_pick)


def _wide_rows() -> Case:
    values, splits = torch.rand(200_000, 256), torch.arange(10_001) * 20
    rows = torch.arange(200_000) // 20
    added = Beside("index_add_", lambda: values.new_zeros(10_000, 256).index_add_(0, rows, values))
    return partial(nf.ragged_sum, values, splits), added


CASES: dict[str, Callable[[], Case]] = {
    "knn of 65,000 with colours to 255": partial(_nearest, 65_000, [1, 1, 1, 255, 255, 255]),
    "knn of 66,000 with colours to 255": partial(_nearest, 66_000, [1, 1, 1, 255, 255, 255]),
    "knn of 60,000 with an intensity to 255": partial(_nearest, 60_000, [1, 1, 1, 255]),
    "knn of 60,000 in four ragged 4-D clouds": partial(_nearest, 60_000, [1] * 4, 4),
    "knn of float64 times 3e22": partial(_scaled, 3e22),
    "knn of float64 times 1e-60": partial(_scaled, 1e-60),
    "radius_search that keeps 32 of thousands": _capped,
    "radius_search of 50,000 in 6-D": _within_in_6,
    "radius_search of 5,000 in 64-D": _within_in_64,
    "nms of 50,000 with a capacity of 100": _best_boxes,
    "points_in_boxes, a million in 1,000": _points_in_boxes,
    "SparseConv with a kernel of 7": _large_kernel,
    "VoxelNeighborhood of (1, 1, 15)": _flat_kernel,
    "knn in a sheared box": partial(_in_box, [[1, 0, 0], [20, 1, 0], [20, 20, 1]]),
    "knn in a long box": partial(_in_box, [[1, 0, 0], [0, 1, 0], [0, 0, 1e4]]),
    "knn in an 8-D box": _in_box_of_8,
    "radius_search in a box, a radius each": _own_radii,
    "sampling of 100,000 with an intensity": partial(_sampling, [1, 1, 1, 1]),
    "sampling of 100,000 with colours to 255": partial(_sampling, [1, 1, 1, 255, 255, 255]),
    "ragged_sum of 256 channels": _wide_rows,
}
