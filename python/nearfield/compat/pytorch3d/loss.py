"""The chamfer distance."""

from typing import Any, NamedTuple

import torch

from nearfield.compat._errors import raising, require_rank
from nearfield.compat.pytorch3d.ops import checked_lengths, knn_gather, knn_points, within

__all__ = ["chamfer_distance"]


class _Clouds(NamedTuple):
    points: torch.Tensor
    lengths: torch.Tensor | None
    normals: torch.Tensor | None
    flaws: torch.Tensor


@raising(ValueError)
def chamfer_distance(
    x: Any,
    y: Any,
    x_lengths: torch.Tensor | None = None,
    y_lengths: torch.Tensor | None = None,
    x_normals: torch.Tensor | None = None,
    y_normals: torch.Tensor | None = None,
    weights: torch.Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    abs_cosine: bool = True,
) -> tuple[Any, Any]:
    """The loss of the points, and that of the normals or None. `x` and `y` may be `Pointclouds`.

    A NaN or an infinity within a cloud's length makes its loss NaN, and its own gradient too.
    """
    _check_reductions(batch_reduction, point_reduction)
    first, second = _clouds("x", x, x_lengths, x_normals), _clouds("y", y, y_lengths, y_normals)
    with_normals = first.normals is not None and second.normals is not None
    if point_reduction == "max" and with_normals:
        raise ValueError("chamfer_distance: normals cannot go with a point_reduction of 'max'")
    batch = len(first.points)
    if weights is not None and (weights.shape != (batch,) or not (weights >= 0).all()):
        raise ValueError(f"chamfer_distance: weights must be {batch} numbers, none negative")

    directions = [(first, second)] if single_directional else [(first, second), (second, first)]
    terms = [_terms(*direction, norm, abs_cosine) for direction in directions]

    def reduced(kind: int) -> Any:
        parts = [
            _over_points(term[kind], source.lengths, weights, point_reduction)
            for term, (source, _) in zip(terms, directions, strict=True)
        ]
        if point_reduction is None:
            return parts[0] if single_directional else tuple(parts)
        both = torch.stack(parts)
        per_cloud = both.amax(0) if point_reduction == "max" else both.sum(0)
        return _over_clouds(per_cloud, weights, batch_reduction)

    return reduced(0), reduced(1) if with_normals else None


def _check_reductions(over_clouds: str | None, over_points: str | None) -> None:
    for name, given, choices in (
        ("batch_reduction", over_clouds, ("mean", "sum", None)),
        ("point_reduction", over_points, ("mean", "sum", "max", None)),
    ):
        if given not in choices:
            raise ValueError(f"chamfer_distance: {name} must be one of {choices}, got {given!r}")
    if over_points is None and over_clouds is not None:
        raise ValueError("chamfer_distance: batch_reduction must be None if point_reduction is")


def _clouds(
    name: str, points: Any, lengths: torch.Tensor | None, normals: torch.Tensor | None
) -> _Clouds:
    if hasattr(points, "points_padded"):
        lengths, normals = points.num_points_per_cloud(), points.normals_padded()
        points = points.points_padded()
    require_rank("chamfer_distance", 3, **{name: points})
    if normals is not None and (normals.ndim != 3 or normals.shape[:2] != points.shape[:2]):
        raise ValueError(
            f"chamfer_distance: {name}_normals must have a row for each point of "
            f"{tuple(points.shape)}, got {tuple(normals.shape)}"
        )
    if lengths is not None:
        lengths = checked_lengths("chamfer_distance", points, lengths)
    return _Clouds(points, lengths, normals, _flaws(points, lengths))


def _terms(source: _Clouds, target: _Clouds, norm: int, abs_cosine: bool) -> list[torch.Tensor]:
    """Each source point's distance, and its term for the normals if there are any. Padding is 0."""
    found = knn_points(source.points, target.points, source.lengths, target.lengths, norm)
    terms = [found.dists[..., 0]]
    if source.normals is not None and target.normals is not None:
        partners = knn_gather(target.normals, found.idx, target.lengths)[:, :, 0]
        cosines = torch.cosine_similarity(source.normals, partners, dim=2, eps=1e-6)
        terms.append(1 - (cosines.abs() if abs_cosine else cosines))
    # The search passes over such points, but any of them might have been the nearest.
    flaws = source.flaws + target.flaws.sum(1, keepdim=True)
    return [_without_padding(term + flaws, source.lengths) for term in terms]


def _flaws(points: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    """[B, P]: zero for padding and for finite points, and for the others NaN with a NaN slope."""
    nothing = _without_padding(points.detach() * 0, lengths)
    return (points.where(nothing != 0, 0) * nothing).sum(2)


def _without_padding(values: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    if lengths is None:
        return values
    used = within(lengths, values.shape[1])
    return values.where(used if values.ndim == 2 else used[..., None], 0)


def _over_points(
    terms: torch.Tensor, lengths: torch.Tensor | None, weights: torch.Tensor | None, how: str | None
) -> torch.Tensor:
    if weights is not None:
        terms = terms * weights[:, None]
    if how is None:
        return terms
    if how == "max" and terms.shape[1] > 0:
        return terms.max(1).values
    if how == "sum":
        return terms.sum(1)
    counts = max(terms.shape[1], 1) if lengths is None else lengths.clamp(min=1)
    return terms.sum(1) / counts


def _over_clouds(losses: torch.Tensor, weights: torch.Tensor | None, how: str | None) -> Any:
    if how is None:
        return losses
    if how == "sum":
        return losses.sum()
    if weights is None:
        return losses.sum() / max(len(losses), 1)
    total = weights.sum()
    return losses.sum() / total.where(total > 0, 1)
