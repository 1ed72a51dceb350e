"""The scoreboard's tables, generated from the records."""

from collections.abc import Container

from kernelbook import catalog
from kernelbook.figures import summaries, tables
from kernelbook.figures.tables import Markup, Table, escape
from kernelbook.measurement import GpuCheck
from kernelbook.results import gates, status
from kernelbook.results.format import reports_of
from kernelbook.results.run import Run


def _link(run: Run, file: str, text: str) -> Markup:
    return Markup(f'<a href="../results/{run.folder.name}/{file}">{escape(text)}</a>')


def _short_name(run: Run) -> str:
    return run.spec.name if run.spec else run.gpu


def _gates(private: Container[str]) -> str:
    scores = [score for score in gates.book() if not (score.run and score.run.name in private)]
    scores.sort(key=lambda score: score.margin)
    table = tables.narrowed(summaries.gates(scores))
    rows = [
        [*row, f"{score.margin:+.1%}", _link(score.run, f"{score.run.name}.json", _short_name(score.run))]
        if score.run
        else [*row, "", ""]
        for row, score in zip(table.rows, scores, strict=True)
    ]
    met = sum(score.verdict == "met" for score in scores)
    return (
        f"{met} of {len(scores)} gates meet both bars. They are sorted by *margin*: the distance from the target, "
        "as a share of it, with misses first. A GPU's name links to the raw samples.\n\n"
        + Table([*table.headers, "Margin", "GPU"], rows).markdown()
    )


def _checked(run: Run, how: str) -> str:
    rungs = run.record["checks"][how].get("rungs")
    if rungs is None:
        return "not run"
    return f"{sum(rung['passed'] > 0 for rung in rungs.values())} of {len(rungs)} rungs"


def markdown(private: Container[str] = ()) -> str:
    """Without the measurements that are named in `private`."""
    records, checks = [], []
    for measurement in catalog.measurements().values():
        if measurement.name in private:
            continue
        state = status.status_of(measurement).state
        if state in ("missing", "damaged"):
            records.append([measurement.name, state, "", ""])
            continue
        run = status.recorded(measurement)
        reports = [
            _link(run, name, " ".join(name.removeprefix(f"{run.name}.").split(".")[:-3]))
            for name in reports_of(run.record)
        ]
        records.append(
            [_link(run, f"{run.name}.json", run.name), state, run.provenance, Markup(", ".join(reports))]
        )
        if isinstance(measurement, GpuCheck):
            counts = [_checked(run, how) for how in ("native", "t4", "memcheck", "racecheck")]
            checks.append([measurement.operation.name, len(run.record["cases_checked"]), *counts])
    return "\n\n".join(
        [
            "## Gates",
            _gates(private),
            "## Correctness on a GPU",
            "How many rungs ran and were right. The sanitizer leaves out the library's baseline.",
            Table(["Operation", "Cases", "As built", "T4 mode", "memcheck", "racecheck"], checks).markdown(),
            "## Records",
            Table(["Record", "State", "Origin", "Nsight reports"], records).markdown(),
        ]
    )
