"""The `convert` job."""

import time
from collections.abc import Sequence

from nearfield.io._atomic import replacing
from nearfield.io._merge import Merger
from nearfield.io._selection import Selection
from nearfield.tiled._plan import PathLike, Paths, check_one_output, taken
from nearfield.tiled._summary import FileSummary, Summary
from nearfield.tiled._survey import Progress


def convert(
    inputs: Paths,
    output: PathLike,
    *,
    overwrite: bool = False,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
    classes: Sequence[int] | None = None,
    bounds: Sequence[float] | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Writes the points of all inputs, in their order, to one file in the format of its extension.

    It works a chunk at a time, in this thread. Where an input lacks an attribute of another, its
    points get NaN, zero or empty text. The keywords are those of `RunOptions`.
    """
    start = time.perf_counter()
    sources, target = check_one_output(inputs, output, overwrite, encoding, columns)
    merger = Merger(sources, target, encoding, columns, Selection.of(classes, bounds), progress)
    try:
        with replacing(target, overwrite=overwrite) as file:
            merger.write(file)
    except FileExistsError as error:
        raise taken(target) from error
    files = zip(sources, merger.counts, strict=True)
    return Summary(
        [FileSummary(str(source), str(target), count, count) for source, count in files],
        devices=[],
        origin=None,
        statistics={},
        seconds={"total": time.perf_counter() - start},
        crs=merger.system.name,
        unit=merger.system.unit and merger.system.unit.name,
    )
