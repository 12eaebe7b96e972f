"""The demo's parts: its filter, its radius and its picture."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import nearfield as nf
from nearfield.cli._offsets import centroid_offsets, find_neighbors
from nearfield.cli._png import write_png
from nearfield.cli._relief import draw
from nearfield.cli._spacing import distinct_finite, estimate_pairs, pick_radius

Array = NDArray[Any]


def are_neighbors(points: Array, radius: float) -> Array:
    squared = ((points[:, None] - points[None]) ** 2).sum(axis=-1)
    within = squared <= points.dtype.type(radius) ** 2
    return np.asarray(within & ~np.eye(len(points), dtype=bool))


def direct_offsets(points: Array, radius: float) -> Array:
    near = are_neighbors(points, radius)
    differences = points[:, None].astype(np.float64) - points[None]
    total = (differences * near[..., None]).sum(axis=1)
    return np.asarray(total / np.maximum(near.sum(axis=1, keepdims=True), 1))


def sheet(side: int) -> Array:
    return np.indices((side, side, 1)).reshape(3, -1).T.astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "corner"), [(np.float32, (0, 0, 0)), (np.float64, (512_700, 5_403_500, 300))]
)
def test_filter_gives_the_offset_from_the_centroid(
    device: Any, rng: np.random.Generator, dtype: Any, corner: tuple[int, ...]
) -> None:
    alone = [5, 5, 5]
    points = (np.vstack([rng.random((700, 3)), alone]) + corner).astype(dtype)
    cloud = nf.asarray(points, device=device.name)

    offsets = centroid_offsets(cloud, find_neighbors(cloud, 0.2), 0.2).numpy()

    assert_allclose(offsets, direct_offsets(points, 0.2), rtol=0, atol=1e-6)
    assert_array_equal(offsets[-1], [0, 0, 0])


def test_repeats_and_non_finite_points_are_dropped_in_order() -> None:
    points = np.array([[3, 0, 0], [np.nan, 0, 0], [1, 0, 0], [3, -0.0, 0], [0, np.inf, 0]])

    assert_array_equal(distinct_finite(points), [[3, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 1, 0), (1, 0, 0), (1e-6, 1e-6, 0)])
def test_radius_follows_the_spacing_despite_outliers(
    rng: np.random.Generator, spread: tuple[float, ...]
) -> None:
    points = np.vstack([rng.random((2400, 3)) * spread, rng.random((20, 3)) * 1e6])

    counts = are_neighbors(points, pick_radius(points)).sum(axis=1)

    assert 40 <= np.median(counts) <= 60


def test_radius_and_pairs_of_a_cloud_that_is_thinned(rng: np.random.Generator) -> None:
    points = rng.random((200_000, 3)) * [1, 1, 0]

    radius = pick_radius(points)

    per_point = len(points) * np.pi * radius**2
    assert 40 <= per_point <= 60
    assert estimate_pairs(points, radius) == pytest.approx(per_point * len(points), rel=0.1)


def test_a_dense_spot_does_not_explode_the_pairs(rng: np.random.Generator) -> None:
    points = np.vstack([rng.random((1600, 3)), rng.random((1400, 3)) * 1e-3])

    assert are_neighbors(points, pick_radius(points)).sum(axis=1).mean() < 300


@pytest.mark.parametrize("size", [2, 3, 5, 50])
def test_tiny_clouds_get_a_radius_and_a_picture(size: int) -> None:
    points = np.arange(size)[:, None] * np.array([0.0, 0.0, 1.0])

    radius = pick_radius(points)
    image = draw(points, direct_offsets(points, radius), radius)

    assert are_neighbors(points, radius).any(axis=1).all()
    assert (image != image[0, 0]).any()


@pytest.mark.parametrize("height", [3, -3])
def test_a_bump_is_orange_and_a_pit_is_blue_even_beside_a_stray_point(height: float) -> None:
    points = sheet(41)
    points[:, 2] = height * np.exp(-((points[:, :2] - 20) ** 2).sum(axis=1) / 30)
    points = np.vstack([points, [1e7, 0, 0]])

    image = draw(points, direct_offsets(points, 4), 4).astype(int)

    rows, columns, _ = image.shape
    red, _, blue = image[int(0.42 * rows), int(0.27 * columns)]  # The middle of the plan view.
    assert (red - blue) * np.sign(height) > 50


def test_png_holds_the_image(tmp_path: Path, rng: np.random.Generator) -> None:
    image = rng.integers(256, size=(5, 7, 3), dtype=np.uint8)

    write_png(tmp_path / "image.png", image)

    assert_array_equal(np.rint(255 * imread(tmp_path / "image.png")), image)
