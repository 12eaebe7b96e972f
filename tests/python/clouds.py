"""Point sets and options for the tests of the searches."""

import numpy as np

METRICS = ["l2", "l1", "linf"]


def on_x_axis(values, dtype=np.float32):
    return np.array([[x, 0, 0] for x in values], dtype).reshape(-1, 3)


def cloud(rng, shape, kind, dtype):
    if kind == "lattice":  # many ties, repeated points, and pairs exactly at the radius
        return (rng.integers(-4, 5, shape) / 8).astype(dtype)
    points = rng.random(shape) - 0.5
    if kind == "clustered":
        points *= 10.0 ** rng.integers(-3, 1, (*shape[:-1], 1))
    if kind == "holed":
        holes = rng.random(shape) < 0.05
        points[holes] = rng.choice([np.nan, np.inf, -np.inf], holes.sum())
    return points.astype(dtype)


def random_splits(rng, size, parts):
    return np.array([0, *np.sort(rng.integers(0, size + 1, parts - 1)), size])


def picker(rng):
    return lambda *choices: choices[rng.integers(len(choices))]


def random_search(rng, sizes=(0, 1, 17, 33, 70, 150), dims=(1, 2, 3, 3, 3, 3, 4, 9)):
    """Points, queries and the options that all searches have."""
    pick = picker(rng)
    dtype, dim = pick(np.float32, np.float32, np.float32, np.float64, np.float16), pick(*dims)
    kind, layout = pick("uniform", "lattice", "clustered", "holed"), pick("one", "ragged", "dense")
    batch = (3,) if layout == "dense" else ()
    points = cloud(rng, (*batch, pick(*sizes), dim), kind, dtype)
    queries = pick(None, cloud(rng, (*batch, pick(0, 1, 31, 65), dim), kind, dtype))
    options = {
        "metric": pick("l2", *METRICS),
        "index_dtype": pick("int32", "int64"),
        "exclude_self": queries is None and pick(False, False, True),
        "exclude_coincident": pick(False, False, True),
    }
    if layout == "ragged":
        options["point_splits"] = random_splits(rng, len(points), 4)
        if queries is not None:
            options["query_splits"] = random_splits(rng, len(queries), 4)
    return points, queries, options


def random_radius(rng, points, queries):
    rows = (points if queries is None else queries).shape[:-1]
    return picker(rng)(0.0, 0.125, 0.25, 0.4, 1.0, np.inf, rng.integers(0, 6, rows) / 8)


def skewed(rng, kind, size):
    """Clouds that are hard on a spatial index."""
    points = cloud(rng, (size, 3), "clustered" if kind == "doubled" else "uniform", np.float32)
    if kind == "doubled":
        points[size // 2 :] = points[: size - size // 2]
    if kind == "line":
        points[:] = points[:, :1] * np.float32([1, 2, -1])
    if kind == "repeated":
        points[:] = points[0]
    if kind == "far apart":
        points[::2] += 1e6
    return points


SKEWED = ["uniform", "doubled", "line", "repeated", "far apart"]
EXTREME_SCALES = [
    (np.float32, 1, 6e5),  # coordinates as coarse as the radius
    (np.float32, 1e-22, 0),  # subnormal squares
    (np.float32, 1e-40, 0),  # subnormal coordinates
    (np.float32, 1e20, 0),  # squares overflow
    (np.float32, 3e38, 0),  # differences overflow
    (np.float64, 1, 5e14),
    (np.float64, 1e-160, 0),
    (np.float64, 1e300, 0),
]


def squares_finitely(radius, dtype):
    """If not, only an unchecked search takes that radius among points as large."""
    return radius < np.sqrt(np.finfo(dtype).max)
