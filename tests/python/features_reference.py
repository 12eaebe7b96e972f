"""Geometric features in float64 NumPy, from brute-force neighbourhoods."""

import itertools

import numpy as np
import reference


@np.errstate(all="ignore")
def geometric_features(
    points,
    queries=None,
    *,
    radius=None,
    k=None,
    convention="cloudcompare",
    min_neighbors=4,
    **batch,
):
    """Also gives each "covariance", which tells a right normal where two eigenvalues are equal."""
    pdal = convention == "pdal"
    found = reference.radius_search(
        points,
        queries,
        radius=np.inf if radius is None else radius,
        max_neighbors=k and k + pdal,
        strict=pdal,
        **batch,
    )
    counts = np.diff(found.splits)
    covariance = np.zeros((len(counts), 3, 3))
    reach = np.zeros(len(counts))
    for row, (begin, end) in enumerate(itertools.pairwise(found.splits)):
        near = points[found.indices[begin:end]].astype(np.float64)
        reach[row] = found.distances[begin:end].max(initial=0)
        if len(near) >= max(min_neighbors, 2):
            covariance[row] = np.cov((near - near[0]).T, ddof=int(pdal))

    values, vectors = np.linalg.eigh(covariance)
    values, vectors = values[:, ::-1].clip(0), vectors[:, :, ::-1]
    vectors[values[:, 0] == 0] = np.nan
    values[values[:, 0] == 0] = np.nan
    weights = np.sqrt(values) if pdal else values
    l1, l2, l3 = weights.T
    normal = vectors[:, :, 2] * np.where(vectors[:, 2:, 2] < 0, -1, 1)
    spread = np.einsum("nae,ne->na", abs(vectors), weights)
    upright = spread[:, 2] / np.linalg.norm(spread, axis=1) if pdal else 1 - abs(normal[:, 2])
    return {
        "linearity": (l1 - l2) / l1,
        "planarity": (l2 - l3) / l1,
        "sphericity": l3 / l1,
        "anisotropy": (l1 - l3) / l1,
        "omnivariance": np.cbrt(l1 * l2 * l3),
        "eigenentropy": -np.where(weights == 0, 0, weights * np.log(weights)).sum(axis=1),
        "surface_variation": l3 / values.sum(axis=1),
        "verticality": upright,
        "normal": normal,
        "neighbors": counts.astype(np.int32),
        "eigenvalues": values,
        "reach": reach,
        "covariance": covariance,
    }
