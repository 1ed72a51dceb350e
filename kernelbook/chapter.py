"""The choice between measuring now (live) and reading the book's results (recorded)."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelbook import page
from kernelbook.base import edits
from kernelbook.base.errors import Missing, Unsupported
from kernelbook.base.machine import is_live, notebook_shell
from kernelbook.base.progress import progress, quiet
from kernelbook.figures.tables import Table, escape
from kernelbook.reader import api, editing, workspace
from kernelbook.records.fingerprint import fingerprint
from kernelbook.records.run import Run
from kernelbook.records.status import recorded
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison, Measurement, is_offline
from kernelbook.spec.operation import Operation, Rung

_EFFORT = 100_000  # warp instructions for blocks beyond the first two, of which one lies on the grid's edge

# Advice from libraries that does not apply: we profile one cycle, keep fp32 true on purpose, and show no widgets.
_BESIDE_THE_POINT = "Warning: Profiler clears events|TensorFloat32 tensor cores|IProgress not found"


def begin(mode: str = "") -> bool:
    """Says how this chapter is being run, and returns whether it is live."""
    if mode:
        os.environ["KERNELBOOK_MODE"] = mode
    if shell := notebook_shell():
        shell.events.register("pre_run_cell", page.start_cell)
    if not is_live():
        page.say(
            "> **Recorded results.** No kernel is timed in this run of the chapter. "
            "Each figure names the GPU and the day on which it was recorded."
        )
        return False
    from kernelbook.launch import device_of

    warnings.filterwarnings("ignore", _BESIDE_THE_POINT)
    page.say(f"> **Live.** This run of the chapter measures its kernels on {escape(device_of('cuda').name)}.")
    return True


def measure(name: str) -> Run:
    """A declared measurement. Live, it is made now, saved in the workspace, and set beside the book's."""
    return measure_together(name)[0]


def measure_together(*names: str) -> list[Run]:
    """Several measurements, which share one start of Nsight Compute."""
    edits.catch_up()
    measurements = [catalog.measurement(name) for name in names]
    on_gpu = [measurement for measurement in measurements if not is_offline(measurement)]
    made = _live(on_gpu) if on_gpu and is_live() else {}
    runs = [made.get(measurement.name) or recorded(measurement) for measurement in measurements]
    for remark in dict.fromkeys(remark for run in runs for remark in run.remarks):
        page.say(f"> {escape(remark)}")
    borrowed = [run.profiled for run in runs if run.profiled is not run and run.profiled.has_profile]
    for origin in dict.fromkeys(run.provenance for run in borrowed):
        page.say(f"> The counters below are the book's, from {origin}.")
    return runs


def recording(name: str) -> Run:
    """The book's own record, GPU or not: for a chapter that discusses a particular report."""
    return recorded(catalog.measurement(name))


def try_edit(operation: Operation, rung: str, case: str) -> None:
    """Checks the rung as edited in the cell above, and sets it beside the book's: timed if live, or else counted."""
    mine, book = editing.edited(operation, rung), operation.rung(rung)
    try:
        api.need_torch()
        _compare(operation, book, mine, case)
    except Unsupported as error:
        page.say(f"> The kernel cannot run here: {escape(str(error))}")


def _compare(operation: Operation, book: Rung, mine: Rung | None, case: str) -> None:
    from kernelbook.figures import trace as counted
    from kernelbook.measure import checker, measuring, tracing

    if mine is None:
        page.say(
            "The cell above holds the book's kernel. Edit it and run both cells again, to see yours beside it."
        )
    else:  # in the emulator even with a GPU, on which a race usually goes unseen
        report = checker.check(replace(operation, timed={}), [replace(mine, role="rung")], "cpu")
        page.listing(repr(report))
        if report.having("failed"):
            return
    rungs, arguments = [book, mine] if mine else [book], operation.timed[case]
    if is_live():
        comparison = Comparison(f"{operation.name}.yours.edit", operation, {case: arguments}, rungs)
        run = workspace.save(comparison, *measuring.measure(comparison, "", quiet))
        if not run.skips:
            api.plot(run, case)
            return
    inputs = tracing.sample_inputs(operation, arguments)
    traces = [tracing.trace(rung, case, arguments, inputs, blocks=2, effort=_EFFORT) for rung in rungs]
    table = counted.totals(traces)
    page.show(Table(table.headers, table.rows, [f"Case {case}. {counted.EMULATED}", *traces[-1].remarks]))


def approx(expected: Any, **tolerance: Any) -> Any:
    """pytest's, for a chapter's claims. Only the tests call those, so a reader needs no pytest."""
    import pytest

    return pytest.approx(expected, **tolerance)


def _live(measurements: Sequence[Measurement]) -> dict[str, Run]:
    """By name, the runs of those that this GPU can make."""
    from kernelbook.measure import comparison, measuring

    timed, runs = [], {}
    with progress() as say, edits.none_meanwhile():
        for measurement in measurements:
            try:
                record = measuring.unprofiled(measurement, fingerprint(measurement), say)
            except Unsupported as error:
                _falls_back(measurement, str(error))
                continue
            if skips := Run(record, Path()).skips:  # the chapter will not show it, so Nsight is spared
                workspace.save(measurement, record, {})
                _falls_back(measurement, " ".join(skips))
            else:
                timed.append((measurement, record))
        reports = comparison.try_profiles(timed, say)
    for (measurement, record), own in zip(timed, reports, strict=True):
        run = workspace.save(measurement, record, own)
        with suppress(Missing):
            run = replace(run, book=recorded(measurement))
        runs[measurement.name] = run
    return runs


def _falls_back(measurement: Measurement, reason: str) -> None:
    page.say(
        f"> This GPU cannot run {measurement.name}: {escape(reason)} "
        f"The results below are from {recorded(measurement).provenance}."
    )
