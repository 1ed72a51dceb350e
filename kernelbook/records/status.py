"""The book's records held against the declarations: which are fresh, stale or missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from kernelbook.base.errors import KernelbookError, Missing
from kernelbook.records.fingerprint import fingerprint
from kernelbook.records.format import origin_of, reports_of
from kernelbook.records.run import Run
from kernelbook.records.store import Store, stem
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison, Measurement, Screenshot, is_offline

REPORT_KEY = "report"  # the PNG text chunk that names the report in a screenshot

_fingerprints: dict[str, str] | None = None


@dataclass(frozen=True)
class Status:
    name: str
    state: str  # fresh, stale, missing or damaged
    detail: str = ""


@contextmanager
def fingerprinting_once() -> Iterator[None]:
    """For a job that reads many records many times, and during which no code is edited."""
    global _fingerprints
    outer, _fingerprints = _fingerprints, {} if _fingerprints is None else _fingerprints
    try:
        yield
    finally:
        _fingerprints = outer


def recorded(measurement: Measurement) -> Run:
    store = Store.book()
    record = store.load(measurement.name)
    if record is None:
        how = "Run" if is_offline(measurement) else "On a GPU"
        raise Missing(
            f"{measurement.name} has not been recorded. {how}: kernelbook record {measurement.name}"
        )
    known = {} if _fingerprints is None else _fingerprints
    if measurement.name not in known:
        known[measurement.name] = fingerprint(measurement)
    stale = record["fingerprint"] != known[measurement.name]
    return Run(record, store.folder(measurement.name), measurement.operation, stale)


def status_of(measurement: Measurement) -> Status:
    try:
        run = recorded(measurement)
    except Missing:
        return Status(measurement.name, "missing")
    except KernelbookError as error:
        return Status(measurement.name, "damaged", str(error))
    if lost := [report for report in reports_of(run.record) if not (run.folder / report).exists()]:
        return Status(measurement.name, "damaged", f"{lost[0]} is gone")
    return Status(
        measurement.name,
        "stale" if run.stale else "fresh",
        f"{origin_of(run.record)}, {run.record['date'][:10]}",
    )


def screenshot_path(comparison: Comparison, shot: Screenshot) -> Path:
    return (
        Store.book().folder(comparison.name)
        / f"{stem(comparison.name, shot.case, shot.rung)}.{shot.view}.png"
    )


def screenshot_status(comparison: Comparison, shot: Screenshot) -> Status:
    path = screenshot_path(comparison, shot)
    if not path.exists():
        return Status(path.name, "missing", "run `kernelbook screenshots`")
    try:
        report = recorded(comparison)[shot.case, shot.rung].entry["profile"]["report"]
    except (KernelbookError, KeyError):
        report = None
    with Image.open(path) as image:
        fresh = image.info.get(REPORT_KEY) == report
    return Status(path.name, "fresh") if fresh else Status(path.name, "stale", "run `kernelbook screenshots`")


@fingerprinting_once()
def everything() -> list[Status]:
    measurements = list(catalog.measurements().values())
    comparisons = [found for found in measurements if isinstance(found, Comparison)]
    shots = [screenshot_status(found, shot) for found in comparisons for shot in found.screenshots]
    return [*map(status_of, measurements), *shots]
