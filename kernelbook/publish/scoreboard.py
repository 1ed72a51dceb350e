"""The scoreboard's tables, generated from the records."""

from collections.abc import Container, Sequence

from kernelbook.figures import summaries, tables
from kernelbook.figures.links import to_record, to_reports, to_result
from kernelbook.figures.tables import Markup, Table, escape
from kernelbook.publish.chapters import Chapter
from kernelbook.records import gates, status
from kernelbook.records.format import reports_of
from kernelbook.records.run import Run
from kernelbook.spec import catalog, suite

# The pages that explain what no chapter does, by the first word of a measurement's name.
_OPERATORS = "[Operators for PyTorch](../docs/ops.md)"
_MANUAL = {"emulator": "[The emulator](../docs/emulator.md)", "host": _OPERATORS, "suite": _OPERATORS}


def _short_name(run: Run) -> str:
    if "gpu" not in run.record:
        return "none"
    return run.spec.name if run.spec else run.gpu


def _gates(private: Container[str], chapters: Sequence[Chapter]) -> str:
    homes = {name: chapter for chapter in reversed(chapters) for name in chapter.subjects()}
    by_name = {chapter.name: chapter for chapter in chapters}
    for name in homes:  # a chapter may discuss another's measurement
        if operation := catalog.operations().get(name.partition(".")[0]):
            homes[name] = by_name.get(operation.chapter, homes[name])
    sources = [(gate.id, found.name) for found in catalog.measurements().values() for gate in found.gates]
    hidden = {gate for gate, name in sources if name in private}
    scores = sorted(
        (score for score in gates.book() if score.gate.id not in hidden), key=lambda score: score.margin
    )
    table, rows = tables.narrowed(summaries.gates(scores)), []
    for (words, *row), score in zip(table.rows, scores, strict=True):
        name = score.run.name if score.run else dict(sources)[score.gate.id]
        if home := homes.get(name):
            words = Markup(f"{words}<br>[{escape(home.title)}](../notebooks/{home.stored.name})")
        elif manual := _MANUAL.get(name.partition(".")[0]):
            words = Markup(f"{words}<br>{manual}")
        record = to_result(f"{score.run.name}.json", _short_name(score.run)) if score.run else ""
        rows.append([words, *row, f"{score.margin:+.1%}" if score.run else "", record])
    met = sum(score.verdict == "met" for score in scores)
    unmeasured = sum(score.value is None for score in scores)
    return (
        f"{met} of {len(scores)} are met{f', and {unmeasured} have not been measured' * bool(unmeasured)}. "
        "They are sorted by margin, with those that are not met first.\n\n"
        + Table(["Measure", *table.headers[1:], "Margin", "GPU"], rows).markdown()
    )


def _suite(runs: Sequence[Run]) -> str:
    ranked = []
    for run in runs:
        for label, shape in run.data["shapes"].items():
            ours, library, theirs = suite.times(shape)
            row = [
                to_result(f"{run.name}.json", run.name.removeprefix(suite.PREFIX)),
                label + (" (stale)" if run.stale else ""),
                f"{theirs / ours:.2f}",
                library,
                f"{ours:,.1f} / {theirs:,.1f}",
                f"{shape['ours']['host_us']:,.0f} / {shape['libraries'][library]['host_us']:,.0f}",
                _short_name(run),
            ]
            ranked.append((theirs / ours, row))
    if not ranked:
        return "No suite has been recorded."
    ranked.sort(key=lambda pair: pair[0])
    headers = ["Family", "Shape", "Speed", "vs", "GPU µs, ours / theirs", "Host µs, ours / theirs", "GPU"]
    return (
        f"These {len(ranked)} shapes go through [`kernelbook.ops`](../docs/ops.md), with losses first: on "
        f"{sum(round(speed, 2) < 1 for speed, _ in ranked)} the library is faster. The host's time is until one call "
        "returns. Where it is the longer, it sets the pace of a loop that is not in a CUDA graph.\n\n"
        + Table(headers, [row for _, row in ranked]).markdown()
    )


def _checked(run: Run, how: str) -> str:
    rungs = run.record["checks"][how].get("rungs")
    if rungs is None:
        return "not run"
    return f"{sum(rung['passed'] > 0 for rung in rungs.values())}/{len(rungs)}"


def _checks(runs: Sequence[Run]) -> str:
    rows = [
        [
            to_result(f"{run.name}.json", run.name.removesuffix(".check")),
            len(run.record["cases_checked"]),
            *(_checked(run, how) for how in ("native", "t4", "memcheck", "racecheck")),
        ]
        for run in runs
    ]
    return (
        f"Every rung of these {len(runs)} operations is checked on its small and awkward cases in four ways. A wrong answer "
        "is never recorded, so the table counts the rungs that could run: a T4 lacks what some of them need. "
        "The sanitizer leaves out the library's baseline.\n\n"
        + _folded(
            "Each operation",
            Table(["Operation", "Cases", "As built", "T4 mode", "memcheck", "racecheck"], rows),
        )
    )


def _records(runs: Sequence[Run], wanting: Sequence[status.Status]) -> str:
    rows = [
        [
            to_record(run.name),
            f"{_short_name(run)}, {run.record['date'][:10]}" if "gpu" in run.record else run.provenance,
            to_reports(run.name, reports_of(run.record)),
        ]
        for run in runs
    ]
    state = (
        "; ".join(f"{item.name} is {item.state}" for item in wanting) or "All of them match the present code"
    )
    return f"A record holds every sample of one measurement. {escape(state)}.\n\n" + _folded(
        f"All {len(runs)} records", Table(["Record", "Origin", "Nsight reports"], rows)
    )


def _folded(summary: str, table: Table) -> str:
    return f"<details><summary>{summary}</summary>\n\n{table.markdown()}\n\n</details>"


@status.fingerprinting_once()
def markdown(private: Container[str] = (), chapters: Sequence[Chapter] = ()) -> str:
    """Without the measurements that are named in `private`, and with links to these chapters."""
    shown = [found for name, found in sorted(catalog.measurements().items()) if name not in private]
    states = [status.status_of(found) for found in shown]
    runs = [
        status.recorded(found)
        for found, item in zip(shown, states, strict=True)
        if item.state in ("fresh", "stale")
    ]
    sections = {
        "Speed targets": _gates(private, chapters),
        "Every shape": _suite([run for run in runs if run.name.startswith(suite.PREFIX)]),
        "Correctness on a GPU": _checks([run for run in runs if run.record["kind"] == "check"]),
        "Records": _records(
            [run for run in runs if run.record["kind"] != "check"],
            [item for item in states if item.state != "fresh"],
        ),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
