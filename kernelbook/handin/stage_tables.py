"""The results and the gates of a stage report, whether it is a student's or the book's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernelbook.figures import tables
from kernelbook.figures.style import figure3
from kernelbook.figures.tables import Table, duration
from kernelbook.handin.document import Document, Link
from kernelbook.handin.parts import without_empty_columns
from kernelbook.results.gates import Score


@dataclass(frozen=True)
class Row:
    """One operation. With no `checked` it was not attempted, and with no `microseconds` it was not timed."""

    operation: str
    checked: bool = False
    case: str = ""
    gpu: str = ""
    microseconds: float | None = None
    floor: float | None = None  # the roofline's least time, in microseconds
    versus: float | None = None  # the library's time over ours
    spread: Sequence[float] = ()  # the same, on every case that was timed
    data: Mapping[str, str] = field(default_factory=dict)  # paths from the report, by what each holds

    @property
    def has_samples(self) -> bool:
        return bool(self.microseconds) and "samples" in self.data


def add_results(document: Document, rows: Sequence[Row], *notes: str) -> None:
    gpus = dict.fromkeys(row.gpu for row in rows if row.gpu)

    def cells(row: Row) -> list[str]:
        ends = [figure3(end(row.spread)) for end in (min, max) if row.spread]
        return [
            row.operation,
            row.case,
            row.gpu if len(gpus) > 1 else "",
            duration(row.microseconds) if row.microseconds else "not timed" if row.checked else "not done",
            duration(row.floor) if row.floor else "",
            f"{figure3(row.versus)}×" if row.versus else "",
            f"{' to '.join(ends)}×" if len(set(ends)) > 1 else "",
            Link.to_each(row.data),
        ]

    headers = ["Operation", "Case", "GPU", "Time", "Floor", "Of the library", "Over all cases", "Raw data"]
    how = (
        f"Times are medians from a cold L2, on the {' and the '.join(gpus)}. The floor is the roofline's least time. "
        "Above 1×, the library is the slower."
    )
    document.heading("Results")
    document.table(without_empty_columns(Table(headers, [*map(cells, rows)], [how * bool(gpus), *notes])))


def add_gates(document: Document, scores: Sequence[Score], data: Mapping[str, str], *notes: str) -> None:
    """`data` has the path of each measured gate's record, by the gate's id."""
    table = tables.gates(scores)
    rows = [
        [*row, Link.to(data[score.gate.id], "record") if score.gate.id in data else ""]
        for row, score in zip(table.rows, scores, strict=True)
    ]
    document.heading("Gates")
    if rows:
        document.table(without_empty_columns(Table([*table.headers, "Raw data"], rows)))
    document.note(*notes)
