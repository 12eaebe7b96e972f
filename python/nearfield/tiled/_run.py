"""Runs a job's stages over its tiles, here or on an executor."""

import math
import numbers
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypedDict, TypeVar

import numpy as np

import nearfield as nf
from nearfield.io._crs import common_system
from nearfield.io._read import checked_reading
from nearfield.io._selection import Selection
from nearfield.tiled._job import Job
from nearfield.tiled._plan import PathLike, Paths, Plan, Tile, check_is_free, make_plan
from nearfield.tiled._receipt import Written, fingerprint
from nearfield.tiled._store import Store, scratch_folder
from nearfield.tiled._summary import FileSummary, Summary
from nearfield.tiled._survey import Points, Progress, Scanned, Survey

_T = TypeVar("_T")


class RunOptions(TypedDict, total=False):
    """The keywords that all jobs take.

    Attributes:
        executor: A `concurrent.futures.Executor` or a `dask.distributed.Client`. Its workers need
            nearfield, and the same paths to the inputs and the output. By default tiles take turns
            in this thread.
        device: By default each worker takes a GPU that has float64, or else the CPU.
        threads: Passed to `nf.set_num_threads` in each worker.
        overwrite: Replace outputs that exist. Without it, one is a FileExistsError before any work.
        skip_existing: Keep the outputs that were made from the same inputs and settings, which
            resumes an interrupted run. Other outputs that exist still need `overwrite`.
        encoding: Of the text files, as for `nf.io.read`.
        columns: Of the files that do not name their own, as for `nf.io.read`.
        classes: Take only the points of these classes, from the inputs and from a reference.
        bounds: Likewise, only those in or on the rectangle (x_min, y_min, x_max, y_max).
        progress: Called with the stage's name, the work done, and all of it or None if unknown.
    """

    executor: Any
    device: str | None
    threads: int | None
    overwrite: bool
    skip_existing: bool
    encoding: str | None
    columns: str | Sequence[str] | None
    classes: Sequence[int] | None
    bounds: Sequence[float] | None
    progress: Progress | None


class Run:
    """A job whose inputs have all been read, and whose outputs have been found possible."""

    def __init__(
        self, job: Job, plan: Plan, store: Store, executor: Executor | None, options: RunOptions
    ) -> None:
        self.plan = plan
        self._executor = executor
        self._progress = options.get("progress")
        self._start = time.perf_counter()
        self._seconds: dict[str, float] = {}
        self._written: dict[int, Written] = {}
        self._kept: dict[int, Written] = {}
        self.survey = Survey(
            store,
            len(plan.inputs),
            options.get("device"),
            options.get("threads"),
            options.get("encoding"),
            options.get("columns"),
            selection := Selection.of(options.get("classes"), options.get("bounds")),
            options.get("overwrite", False),
        )
        if store.folder is None:
            self.survey, self._progress = replace(self.survey, progress=self._progress), None

        tiles = plan.tiles
        self.scans: list[Scanned] = self.map("reading", Survey.scan, tiles, job)
        groups = {"inputs": plan.compared, "core points": plan.inputs, "reference": plan.references}
        for name, group in groups.items():
            if selection and group and not any(self.scans[tile.number].size for tile in group):
                raise ValueError(f"no point of the {name} is in the classes and bounds chosen")
        self._system = common_system((t.source, self.scans[t.number].system) for t in tiles)
        boxes = np.array([scan.box for scan in self.scans])
        self.box: Points = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        store.put("boxes", boxes)
        store.put("counts", np.array([scan.size for scan in self.scans]))
        if not all(scan.has_float64 for scan in self.scans):
            middle = np.nan_to_num(self.box / 2).sum(axis=0)
            self.survey = replace(self.survey, origin=middle.round())

        files = [(tile.source.suffix.lower(), self.scans[tile.number].checksum) for tile in tiles]
        reading = checked_reading(1, self.survey.encoding, self.survey.columns)
        work = (
            job.name,
            job.settings,
            files,
            [*map(len, groups.values())],
            reading,
            self.survey.origin,
        )
        self.survey = replace(self.survey, work=fingerprint(nf.__version__, *work, selection))
        if options.get("skip_existing", False):
            self._find_finished()

    def _find_finished(self) -> None:
        for tile in self.plan.inputs:
            if (written := self.survey.finished(tile)) is not None:
                self._kept[tile.number] = written
            elif tile.target is not None:
                check_is_free(tile.target, self.survey.overwrite, resumes=True)

    def map(
        self, stage: str, task: Callable[..., _T], tiles: Sequence[Tile], *arguments: Any
    ) -> list[_T]:
        """`task(survey, tile, *arguments)` for each tile. Any may run twice."""
        start = time.perf_counter()
        report = self._progress or (lambda *_: None)
        report(stage, 0, len(tiles))
        results = []
        if self._executor is None:
            for tile in tiles:
                results.append(_call(task, self.survey, tile, arguments))
                report(stage, len(results), len(tiles))
        else:
            futures = [
                self._executor.submit(_call, task, self.survey, _absolute(tile), arguments)
                for tile in tiles
            ]
            try:
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    report(stage, done, len(tiles))
            finally:
                for future in futures:
                    future.cancel()
            results = [future.result() for future in futures]
        self._seconds[stage] = time.perf_counter() - start
        return results

    def write(self, task: Callable[..., Written], *arguments: Any) -> None:
        """The last stage, for the inputs that are not skipped."""
        tiles = [tile for tile in self.plan.inputs if tile.number not in self._kept]
        results = self.map("processing", task, tiles, *arguments)
        self._written = {tile.number: result for tile, result in zip(tiles, results, strict=True)}

    def tallies(self, name: str) -> list[float]:
        """Of all inputs in their order, so that a resumed run has the same sums."""
        done = self._kept | self._written
        return [done[number].tallies[name] for number in sorted(done)]

    def mean(self, total: str, count: str) -> float | None:
        divisor = sum(self.tallies(count))
        return sum(self.tallies(total)) / divisor if divisor else None

    def summary(self, **statistics: float | None) -> Summary:
        files = [
            FileSummary(
                str(tile.source),
                str(tile.target),
                self.scans[tile.number].size,
                self._written[tile.number].points if tile.number in self._written else None,
            )
            for tile in self.plan.inputs
        ]
        return Summary(
            files,
            sorted({scan.device for scan in self.scans}),
            None if self.survey.origin is None else self.survey.origin.tolist(),
            {n: v if v is not None and math.isfinite(v) else None for n, v in statistics.items()},
            self._seconds | {"total": time.perf_counter() - self._start},
            self._system.name,
            self._system.unit and self._system.unit.name,
        )


@contextmanager
def start(
    job: Job,
    inputs: Paths,
    output: PathLike,
    options: RunOptions,
    reference: Paths = (),
    core_points: Paths = (),
) -> Iterator[Run]:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"tiled.{job.name}() got an unexpected keyword argument {name!r}")
    plan = make_plan(inputs, output, reference, options, core_points)
    executor = options.get("executor")
    with ExitStack() as stack:
        if not plan.folder.is_dir():
            plan.folder.mkdir()
            stack.callback(_remove_if_empty, plan)
        is_one_task = (
            executor is None
            and len(plan.inputs) == 1
            and len(plan.references) <= 1
            and len(plan.compared) == 1
        )
        store = Store(None if is_one_task else stack.enter_context(scratch_folder(plan.folder)))
        if executor is not None and hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
            stack.callback(executor.shutdown, wait=False)  # Cancels our tasks, and only those.
        yield Run(job, plan, store, executor, options)


def check_number(job: str, name: str, value: object, *, whole: bool = False) -> None:
    """Before the survey is read, which may take long."""
    kind = numbers.Integral if whole else numbers.Real
    if not (isinstance(value, kind) and 0 < float(value) < math.inf):
        wanted = "integer" if whole else "number"
        raise ValueError(f"tiled.{job}: {name} must be a positive {wanted}, got {value!r}")


def _call(task: Callable[..., _T], survey: Survey, tile: Tile, arguments: tuple[Any, ...]) -> _T:
    if survey.threads is not None:
        nf.set_num_threads(survey.threads)
    return task(survey, tile, *arguments)


def _absolute(tile: Tile) -> Tile:
    return Tile(tile.number, tile.source.absolute(), tile.target and tile.target.absolute())


def _remove_if_empty(plan: Plan) -> None:
    with suppress(OSError):
        plan.folder.rmdir()
