"""Each search along one option at a time, in steps small enough that its cost should hardly change.

A unit of work is a query or a pair that it keeps, for each coordinate and byte of one. A capped
search also has to count the pairs that it drops. An index of boxes has to test the other points in
the cube around a ball too, which on six axes are eleven times as many as those inside.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

import nearfield as nf
from benchmarks.cliffs.job import Job

#: Its name, what makes a job from a value, and the values.
Series = tuple[str, Callable[[Any], Job], list[Any]]

#: What a query costs besides its pairs, in pairs.
_QUERY = 16
#: So many pairs are counted in the time that one is kept.
_COUNTED = 8


@dataclass(frozen=True)
class Setting:
    size: int
    dim: int = 3
    spread_axes: int = 3  # the last ones; on the others the points are nearly flat
    dtype: torch.dtype = torch.float32
    scale: float = 1
    k: int = 16  # or the pairs in a ball
    cap: int | None = None
    clouds: int = 1
    ragged: bool = False
    periodic: bool = False

    def arguments(self) -> dict[str, Any]:
        points = torch.rand(self.size, self.dim, dtype=torch.float64) * self.scale
        points[:, : max(self.dim - self.spread_axes, 0)] *= 1e-4
        arguments: dict[str, Any] = {"points": points.to(self.dtype), "index_dtype": "int32"}
        if self.periodic:
            arguments["box"] = points.new_full([self.dim], self.scale)
        if self.ragged:
            arguments["point_splits"] = torch.arange(self.clouds + 1) * self.size // self.clouds
        elif self.clouds > 1:
            arguments["points"] = arguments["points"].reshape(self.clouds, -1, self.dim)
        return arguments

    @property
    def axes(self) -> int:
        return min(self.dim, self.spread_axes)

    @property
    def unit_ball(self) -> float:
        return float(math.pi ** (self.axes / 2) / math.gamma(self.axes / 2 + 1))

    @property
    def radius(self) -> float:
        share = self.k * self.clouds / self.size / self.unit_ball
        return self.scale * float(share ** (1 / self.axes))

    def work(self, pairs: float) -> float:
        corners = self.size * self.k * (2.0**self.axes / self.unit_ball - 1)
        return (
            (self.size * _QUERY + pairs + corners / _COUNTED)
            * max(self.dim, 3)
            * max(self.dtype.itemsize, 4)
        )


def _knn(setting: Setting) -> Job:
    # A point's nearest would be itself, which takes no search.
    call = partial(nf.knn, **setting.arguments(), k=setting.k, exclude_self=True)
    return Job(call, setting.work(setting.size * setting.k))


def _radius_search(setting: Setting) -> Job:
    options: dict[str, Any] = {"radius": setting.radius, "max_neighbors": setting.cap}
    call = partial(nf.radius_search, **setting.arguments(), **options)
    found = call()
    return Job(call, setting.work(len(found.indices) + int(found.counts.sum()) / _COUNTED))


def _ball_query(setting: Setting) -> Job:
    call = partial(nf.ball_query, **setting.arguments(), radius=setting.radius, nsample=setting.k)
    return Job(call, setting.work(setting.size * setting.k))


def _varied(search: Callable[[Setting], Job], base: Setting, field: str, value: Any) -> Job:
    return search(replace(base, **{field: value}))


def _around_powers(first: int, last: int) -> list[int]:
    """Each power of two and the number after it, where kernels tend to change."""
    return sorted({(1 << power) + more for power in range(first, last + 1) for more in (0, 1)})


def series(device: torch.device) -> Iterator[Series]:
    bits = 18 if device.type == "cuda" else 15
    searches = {"knn": _knn, "radius_search": _radius_search, "ball_query": _ball_query}
    for (name, search), periodic in itertools.product(searches.items(), (False, True)):
        if periodic and search is _ball_query:
            continue
        base = Setting(1 << bits, periodic=periodic)
        wide = replace(base, dtype=torch.float64)
        clouds = [1 << power for power in range(bits - 3)]
        axes: list[tuple[str, Setting, str, list[Any]]] = [
            (
                "dimension",
                base,
                "dim",
                [*range(1, 9), *([] if periodic else [9, 12, 16, 17, 32, 64])],
            ),
            ("dtype", base, "dtype", [torch.float16, torch.float32, torch.float64]),
            ("scale", wide, "scale", [1.0, 1e-30, 1e-140, 1e30, 1e140]),
            ("k", replace(base, size=base.size // 4), "k", _around_powers(0, 9)),
            ("dense batch", base, "clouds", clouds),
            ("ragged batch", replace(base, ragged=True), "clouds", clouds),
            ("size", base, "size", _around_powers(7, bits + 2)),
        ]
        if not periodic:
            axes.append(("spread axes", replace(base, dim=8), "spread_axes", [*range(1, 9)]))
            axes.append(("size in 5-D", replace(base, dim=5), "size", _around_powers(7, bits + 1)))
        if search is _radius_search:
            long_rows = replace(base, size=base.size // 4, k=1200)
            axes.append(("cap", long_rows, "cap", _around_powers(0, 10)))
            axes.append(
                ("pairs under a cap", replace(long_rows, cap=32), "k", _around_powers(4, 11))
            )
        for axis, setting, field, values in axes:
            label = f"{'periodic ' if periodic else ''}{name} by {axis}"
            yield label, partial(_varied, search, setting, field), values
