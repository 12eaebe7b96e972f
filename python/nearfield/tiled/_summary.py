"""What a job reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileSummary:
    """One input and its output. `written` is None if that existed already and was skipped."""

    input: str
    output: str
    points: int
    written: int | None


@dataclass(frozen=True)
class Summary:
    """Counts and times. Lengths are in the files' units.

    Attributes:
        files: In the order of the inputs.
        devices: Those that the workers used.
        origin: If a device lacks float64, the place that points were moved from to fit float32.
        statistics: The job's own figures, which its docstring lists. They cover skipped files too,
            and are None where there was nothing to measure.
        seconds: By stage, and the "total".
        crs: The name of the files' coordinate reference system, or None if none of them has one.
        unit: Of their coordinates, such as "metre", or None if none of them gives it.
    """

    files: list[FileSummary]
    devices: list[str]
    origin: list[float] | None
    statistics: dict[str, float | None]
    seconds: dict[str, float]
    crs: str | None = None
    unit: str | None = None
