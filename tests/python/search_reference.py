"""kNN, ball queries, sampling and periodic images in plain NumPy."""

import itertools

import numpy as np
import reference


def _in_slots(values, splits, k, filler):
    rows = np.full((len(splits) - 1, k), filler, values.dtype)
    for row, (begin, end) in zip(rows, itertools.pairwise(splits), strict=True):
        row[: end - begin] = values[begin:end][:k]
    return rows


def knn(points, queries=None, *, k, max_radius=None, **options):
    radius = np.inf if max_radius is None else max_radius
    found = reference.radius_search(points, queries, radius=radius, max_neighbors=k, **options)
    shape = (*(points if queries is None else queries).shape[:-1], k)
    return (
        _in_slots(found.indices, found.splits, k, -1).reshape(shape),
        _in_slots(found.distances, found.splits, k, np.inf).reshape(shape),
    )


def ball_query(points, centers=None, *, nsample, pad="first", **options):
    found = reference.radius_search(points, centers, strict=True, sort="index", **options)
    rows = _in_slots(found.indices, found.splits, nsample, -1)
    if pad == "first":
        splits = np.asarray(options.get("point_splits", [0, points.shape[-2]]))
        firsts = np.where(np.diff(splits) > 0, splits[:-1], -1)
        sizes = np.diff(options.get("query_splits", options.get("point_splits", [0, len(rows)])))
        filler = np.where(found.counts > 0, rows[:, 0], np.repeat(firsts, sizes))
        rows = np.where(rows < 0, filler[:, None], rows)
    shape = (points if centers is None else centers).shape[:-1]
    return rows.reshape(*shape, nsample), np.minimum(found.counts, nsample).reshape(shape)


@np.errstate(all="ignore")
def farthest_point_sample(points, m, start=0):
    """Of one cloud."""
    points = points.astype(np.promote_types(points.dtype, np.float32))
    claims = np.where(np.isfinite(points).all(axis=1), np.inf, -1).astype(points.dtype)
    picks = np.full(m, -1)
    for i in range(m):
        best = start if i == 0 and claims[start] >= 0 else np.argmax(claims)
        if claims[best] < 0:
            break
        picks[i], claims[best] = best, -1
        claims = np.fmin(claims, reference.distances_to(points[best], points, "l2"))
    return picks


def offsets(shifts, box):
    """shifts @ box, summed row by row in the dtype of the box."""
    box = np.diag(box) if box.ndim == 1 else box
    return sum(shifts[..., row, None].astype(box.dtype) * box[row] for row in range(len(box)))


@np.errstate(all="ignore")
def images(points, queries, box, *, radius, cells, periodic=True, metric="l2", **flags):
    """For one cloud: each query's (distance, index, *shift), nearest first, squared for l2.

    It tries every shift of up to `cells` along each periodic axis.
    """
    dim = points.shape[1]
    steps = [range(-cells * on, cells * on + 1) for on in np.broadcast_to(periodic, dim).tolist()]
    around = np.array(list(itertools.product(*steps)))
    index, shifts = (
        np.repeat(np.arange(len(points)), len(around)),
        np.tile(around, (len(points), 1)),
    )
    return [
        image_row(points, i, query, box, index, shifts, radius=radius, metric=metric, **flags)
        for i, query in enumerate(points if queries is None else queries)
    ]


@np.errstate(all="ignore")
def image_row(points, i, query, box, index, shifts, *, radius, metric, **flags):
    """Those of the images `points[index] + shifts @ box` that query number `i` keeps."""
    limit = points.dtype.type(radius) ** (2 if metric == "l2" else 1)
    vectors = (points[index] - query) + offsets(shifts, box)
    distance = reference.distances_to(0, vectors, metric)
    leading = shifts[np.arange(len(shifts)), (shifts != 0).argmax(axis=1)]
    keep = (distance <= limit) & np.isfinite(vectors).all(axis=1)
    if flags.get("exclude_self"):
        keep &= (index != i) | (leading != 0)
    if flags.get("exclude_coincident"):
        keep &= vectors.any(axis=1)
    if flags.get("half"):
        keep &= (index > i) | ((index == i) & (leading >= 0))
    columns = distance[keep].tolist(), index[keep].tolist(), *shifts[keep].T.tolist()
    return sorted(zip(*columns, strict=True))
