"""Traces each rung that the book has profiled, and sets the emulated counts beside Nsight's."""

from collections.abc import Iterator
from typing import Any

from kernelbook.base.errors import KernelbookError
from kernelbook.launch import nvrtc
from kernelbook.measure import tracing
from kernelbook.nsight.counters import Counters
from kernelbook.nsight.profile import Profile
from kernelbook.records.run import Result, Run
from kernelbook.records.store import Store
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison
from kernelbook.spec.operation import Rung

COUNTS = ("load_requests", "load_sectors", "store_requests", "store_sectors")
WAVEFRONTS = ("shared_load_wavefronts", "shared_store_wavefronts")


def profiled(operations: tuple[str, ...]) -> Iterator[tuple[Comparison, Run, str, Rung, Result]]:
    """Each of the book's own rungs once, on the first case on which it was profiled."""
    seen, store = set(), Store.book()
    for comparison in catalog.measurements().values():
        if not isinstance(comparison, Comparison) or not comparison.profile:
            continue
        if operations and comparison.operation.name not in operations:
            continue
        if (record := store.load(comparison.name)) is None:
            continue
        run = Run(record, store.folder(comparison.name), comparison.operation)
        for label, rung in comparison.profiled:
            results = {result.name: result for result in run.results(label)} if label in run.cases else {}
            key = (comparison.operation.name, rung.name)
            if (
                rung.role == "rung"
                and key not in seen
                and "profile" in getattr(results.get(rung.name), "entry", {})
            ):
                seen.add(key)
                yield comparison, run, label, rung, results[rung.name]


def nsight_counts(counters: Counters) -> dict[str, float | None]:
    """Without torch's own launches, such as one that zeroes the output: the emulator does not run those."""
    own = Profile(list(counters.launches)).own.counters
    return {name: own.get(name) for name in (*COUNTS, *WAVEFRONTS)}


def compare(blocks: int, budget: int, operations: tuple[str, ...] = ()) -> dict[str, Any]:
    """A rung that cannot be traced gets the reason in place of counts, and counts as a miss."""
    rows = []
    made: tuple[Any, list[Any]] = (None, [])
    for comparison, run, label, rung, result in profiled(operations):
        operation, case = comparison.operation, run.arguments(label)
        row: dict[str, Any] = {
            "operation": operation.name,
            "rung": rung.name,
            "record": run.name,
            "case": label,
        }
        row |= {"gpu": run.gpu, "nsight": nsight_counts(result.counters)}
        try:
            if made[0] != (operation.name, case):
                made = (None, [])  # freed before the next are made
                made = ((operation.name, case), tracing.sample_inputs(operation, case, patient=True))
            trace = tracing.trace(rung, label, case, made[1], blocks, budget, result.choice)
            row["emulated"] = {name: getattr(trace.counts, name) for name in (*COUNTS, *WAVEFRONTS)}
            row["finished"] = trace.finished
        except KernelbookError as error:
            row["not_traced"] = str(error).partition("\n")[0][:200]
        rows.append(row)
    return {
        "origin": "the emulator, on PTX from NVRTC {}.{} and Triton".format(*nvrtc.version()),
        "rungs": rows,
    }
