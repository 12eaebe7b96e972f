"""Plain NumPy versions of the ops, written from their definitions and sharing no code with them."""

from typing import NamedTuple

import numpy as np


class Found(NamedTuple):
    indices: np.ndarray
    splits: np.ndarray
    distances: np.ndarray
    counts: np.ndarray
    overflow: int


def distances_to(query, points, metric):
    """Squared for l2, and summed axis by axis in the points' dtype."""
    total = np.zeros(len(points), points.dtype)
    for difference in (points - query).T:
        if metric == "linf":
            total = np.maximum(total, abs(difference))
        else:
            total = total + (difference * difference if metric == "l2" else abs(difference))
    return total


@np.errstate(all="ignore")
def radius_search(
    points,
    queries=None,
    *,
    radius,
    max_neighbors=None,
    sort=None,
    capacity=None,
    half=False,
    strict=False,
    point_splits=None,
    query_splits=None,
    metric="l2",
    squared=False,
    exclude_self=False,
    exclude_coincident=False,
):
    """Brute force. With `sort=None`, rows come nearest first."""
    dtype = np.float64 if points.dtype == np.float64 else np.float32
    if queries is None:
        queries, query_splits = points, point_splits
    dense = points.ndim == 3
    if dense:
        point_splits = np.arange(len(points) + 1) * points.shape[1]
        query_splits = np.arange(len(points) + 1) * queries.shape[1]
    points, queries = (x.reshape(-1, x.shape[-1]).astype(dtype) for x in (points, queries))
    if point_splits is None:
        point_splits, query_splits = [0, len(points)], [0, len(queries)]
    radii = np.broadcast_to(np.ravel(np.asarray(radius).astype(dtype)), len(queries))

    indices, distances, counts = [np.zeros(0, np.int64)], [np.zeros(0, dtype)], []
    for i, query in enumerate(queries):
        cloud = np.searchsorted(query_splits, i, side="right") - 1
        index = np.arange(point_splits[cloud], point_splits[cloud + 1])
        distance = distances_to(query, points[index], metric)
        limit = radii[i] * radii[i] if metric == "l2" else radii[i]
        keep = distance < limit if strict else distance <= limit
        keep &= index >= (i if half else 0)
        keep &= np.isfinite(points[index]).all(axis=1) & np.isfinite(query).all()
        if exclude_self:
            keep &= index != i
        if exclude_coincident:
            keep &= (points[index] != query).any(axis=1)
        index, distance = index[keep], distance[keep]
        counts.append(len(index))
        order = np.lexsort((index, distance))[:max_neighbors]
        if sort == "index":
            order = np.sort(order)
        indices.append(index[order] - (point_splits[cloud] if dense else 0))
        distances.append(distance[order])

    splits = np.cumsum([len(row) for row in indices])
    indices, distances, overflow = np.concatenate(indices), np.concatenate(distances), 0
    if metric == "l2" and not squared:
        distances = np.sqrt(distances)
    if capacity is not None:
        overflow, padding = max(len(indices) - capacity, 0), max(capacity - len(indices), 0)
        indices = np.pad(indices[:capacity], (0, padding), constant_values=-1)
        distances = np.pad(distances[:capacity], (0, padding), constant_values=np.inf)
        splits = np.minimum(splits, capacity)
    return Found(indices, splits, distances, np.array(counts, np.int64), overflow)


def _radial(u):
    longest = abs(u).max(axis=1, keepdims=True)
    return np.where(longest < 1e-8, 0, u * np.linalg.norm(u, axis=1, keepdims=True) / (2 * longest))


def _volume_preserving(u):
    x, y, z = u.T
    r, rho = np.linalg.norm(u, axis=1), np.hypot(x, y)
    polar = 1.25 * z**2 > rho**2
    stretch = np.where(polar, np.sqrt(3 * r / (r + abs(z))), r / rho)
    v = np.stack([x * stretch, y * stretch, np.where(polar, np.sign(z) * r, 1.5 * z)])
    vx, vy, vz = np.where(r**2 < 1e-12, 0, v)
    sigma = np.hypot(vx, vy)
    wide = np.sign(vx) * sigma / 2 * [np.ones_like(vx), 4 / np.pi * np.arctan(vy / vx)]
    tall = np.sign(vy) * sigma / 2 * [4 / np.pi * np.arctan(vx / vy), np.ones_like(vx)]
    cx, cy = np.where(sigma**2 < 1e-12, 0, np.where(abs(vy) <= abs(vx), wide, tall))
    return np.stack([cx, cy, vz / 2], axis=1)


MAPPINGS = {
    "identity": lambda u: u / 2,
    "ball_to_cube_radial": _radial,
    "ball_to_cube_volume_preserving": _volume_preserving,
}
INTERPOLATIONS = ["linear", "linear_border", "nearest_neighbor"]


def _cell_weights(t, size, interpolation):
    """[pairs, size]"""
    t, cells = t[:, None], np.arange(size)
    if interpolation == "nearest_neighbor":
        return 1.0 * (cells == np.clip(np.sign(t) * np.floor(abs(t) + 0.5), 0, size - 1))
    if interpolation == "linear":
        t = np.clip(t, 0, size - 1)
    return np.maximum(0, 1 - abs(t - cells))


@np.errstate(all="ignore")
def continuous_conv(
    features,
    filters,
    points,
    out_points,
    indices,
    splits,
    *,
    extent,
    coordinate_mapping="ball_to_cube_volume_preserving",
    interpolation="linear",
    align_corners=True,
    normalize=False,
    offset=(0, 0, 0),
    inp_importance=None,
    neighbors_importance=None,
    window=None,
):
    """In float64."""
    out = np.zeros((len(out_points), filters.shape[-1]))
    extents = np.broadcast_to(np.float64(extent), out_points.shape)
    size = np.array(filters.shape[2::-1])
    for i, centre in enumerate(np.float64(out_points)):
        pairs = np.arange(splits[i], splits[i + 1])
        pairs = pairs[indices[pairs] >= 0]
        pairs = pairs[np.isfinite(points[indices[pairs]] - centre).all(axis=1)]
        j = indices[pairs]
        u = 2 * (points[j] - centre) / extents[i]
        c = MAPPINGS[coordinate_mapping](u)
        t = (c + 0.5) * (size - 1) if align_corners else c * size + (size - 1) / 2 + offset
        w = np.ones(len(j)) if neighbors_importance is None else neighbors_importance[pairs]
        w = np.float64(w) * (np.maximum(0, 1 - (u**2).sum(axis=1)) ** 3 if window else 1)
        a = 1 if inp_importance is None else inp_importance[j]
        hx, hy, hz = (_cell_weights(t[:, axis], size[axis], interpolation) for axis in range(3))
        shares = np.einsum("n,nz,ny,nx->zyxn", w * a, hz, hy, hx)
        out[i] = np.tensordot(shares @ np.float64(features[j]), filters, axes=4)
        if normalize and w.sum() != 0:
            out[i] /= w.sum()
    return out
