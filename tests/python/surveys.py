"""A survey in tiles, and what the jobs should make of it."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf

UTM = np.array([512_700.0, 5_403_500.0, 300.0])

# By name: the function of `nearfield.tiled` and its settings.
JOBS = {
    "features by k": ("features", {"k": 12, "features": ["normal", "neighbors", "reach"]}),
    "features by radius": ("features", {"radius": 2.5, "orient": UTM}),
    "features by both": ("features", {"k": 9, "radius": 2.0, "convention": "pdal"}),
    "outliers": ("outliers", {"std_ratio": 0.1}),
    "outliers removed": ("outliers", {"k": 3, "std_ratio": 0.1, "remove": True}),
    "voxels": ("downsample", {"voxel": 3.0}),
    "samples": ("downsample", {"count": 77}),
    "distance": ("distance", {}),
    "m3c2": ("m3c2", {"normal_radius": 4, "cylinder_radius": 1.9, "max_distance": 3.1}),
}


def make_tiles(seed):
    """Four dense tiles that touch, and the awkward ones. A coarse grid makes many ties."""
    rng = np.random.default_rng(seed)

    def patch(size, x, y, width):
        return rng.integers(0, [4 * width, 4 * width, 8], (size, 3)) / 4 + [x, y, 0] + UTM

    tiles = [patch(300, x, y, 15) for x in (0, 15) for y in (0, 15)]
    tiles[0][7] = np.nan
    tiles[1][9] = UTM + np.array([200, 205, 0])  # Its neighbours are in the sparse corner.
    overlapping = np.vstack([patch(40, 5, 5, 20), tiles[2][:5]])
    sparse_corner = [patch(3, 190, 190, 30), patch(2, 230, 190, 30), patch(1, 900, 0, 1)]
    return [*tiles, overlapping, patch(0, 0, 0, 1), *sparse_corner]


class Survey:
    """The tiles and those of a reference, each also as one file. Every point has an "id"."""

    def __init__(self, folder):
        self.folder = folder
        self.tiles, self.whole = self._write("tile", make_tiles(1))
        self.reference_tiles, self.reference = self._write("before", make_tiles(2)[1:])
        self._expected = {}

    def _write(self, name, tiles):
        points = np.vstack(tiles)
        ids = np.split(np.arange(len(points)), np.cumsum([len(tile) for tile in tiles]))
        paths = [self.folder / f"{name}{i}.npy" for i in range(len(tiles))]
        for path, tile, own in zip(paths, tiles, ids, strict=False):
            nf.io.write(path, tile, {"id": own})
        nf.io.write(self.folder / f"{name}s.npy", points, {"id": np.arange(len(points))})
        return paths, self.folder / f"{name}s.npy"

    def run(self, job, output, *, tiled=True, **options):
        function, settings = JOBS[job]
        if function in ("distance", "m3c2"):
            settings = settings | {"reference": self.reference_tiles if tiled else self.reference}
        inputs = self.tiles if tiled else self.whole
        return getattr(nf.tiled, function)(
            inputs, output, **settings, **{"device": "cpu"} | options
        )

    def check(self, job, output, summary=None):
        """The tiles in `output` are those of one run in memory, and there is nothing else."""
        if job not in self._expected:
            path = self.folder / f"{job}.npy"
            self._expected[job] = self.run(job, path, tiled=False), np.load(path)
        expected_summary, expected = self._expected[job]

        assert sorted(path.name for path in output.iterdir()) == [path.name for path in self.tiles]
        found = np.concatenate([np.load(output / path.name) for path in self.tiles])
        assert found.dtype == expected.dtype
        for name in expected.dtype.names:
            if expected[name].dtype == np.float32:
                assert_allclose(found[name], expected[name], 1e-6, 1e-6, err_msg=name)
            else:
                assert_array_equal(found[name], expected[name], err_msg=name)
        for name, value in expected_summary.statistics.items() if summary else ():
            assert_allclose(summary.statistics[name], value, 1e-12, err_msg=name)
