"""Clouds that are stacked into one array, as pointops and OpenPCDet have them."""

import itertools
from typing import Any, NamedTuple

import torch

import nearfield as nf


def splits_of(ends: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(ends.to(points.device, torch.int64), (1, 0))


def sample(op: str, points: torch.Tensor, splits: torch.Tensor, counts: list[int]) -> torch.Tensor:
    """The picks of all clouds in a row. A cloud's first point repeats once all are taken."""
    bounds = splits.tolist()
    sizes = [end - start for start, end in itertools.pairwise(bounds)]
    if len(counts) != len(sizes) or any(
        x < 0 or (x and not size) for x, size in zip(counts, sizes, strict=False)
    ):
        raise ValueError(f"{op}: cannot pick {counts} points from clouds of {sizes}")
    possible = list(map(min, counts, sizes))
    options: dict[str, Any] = {"point_splits": splits, "index_dtype": "int32", "distinct": False}
    picks = nf.farthest_point_sample(points.detach(), possible, **options)
    picks = torch.nn.functional.pad(picks, (0, max(counts, default=0) - picks.shape[1]), value=-1)
    picks = picks.where(picks >= 0, splits[:-1, None].int())
    return torch.cat([picks.new_empty(0), *(row[:x] for row, x in zip(picks, counts, strict=True))])


class Pairs(NamedTuple):
    """A list of neighbours, sorted by query."""

    queries: torch.Tensor
    points: torch.Tensor
    distances: torch.Tensor
    num_queries: int

    @staticmethod
    def within(points: torch.Tensor, queries: torch.Tensor, **options: Any) -> "Pairs":
        found: Any = nf.radius_search(points.detach(), queries.detach(), squared=True, **options)
        return Pairs(found.query_indices(), found.indices, found.distances, len(queries))

    def only(self, kept: torch.Tensor) -> "Pairs":
        rows = kept.nonzero()[:, 0]
        return Pairs(self.queries[rows], self.points[rows], self.distances[rows], self.num_queries)

    def splits(self) -> torch.Tensor:
        return torch.searchsorted(
            self.queries, torch.arange(self.num_queries + 1, device=self.queries.device)
        )

    def first(self, count: int) -> "Pairs":
        """Of each query."""
        ranks = nf.segment_ranks(
            self.queries, num_segments=self.num_queries, is_sorted=True, check=False
        )
        return self.only(ranks < count)
