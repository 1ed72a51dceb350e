"""Tables for pages (Markdown) and for the terminal (aligned text)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbook.figures.style import figure3


class Markup(str):
    """A cell that is already Markdown or HTML. Every other cell is shown as typed."""


def escape(text: str) -> str:
    """Character references mean the same to MyST, JupyterLab and Colab, which backslashes do not."""
    if isinstance(text, Markup):
        return text
    special = r"[\\`*<>&|$\[\]{}~]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=[\s#])"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def duration(microseconds: float) -> str:
    return f"{figure3(microseconds)} µs" if microseconds < 999.5 else f"{figure3(microseconds / 1000)} ms"


def size(count: float) -> str:
    """Bytes in powers of ten, as bandwidths are."""
    unit, factor = next(
        pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1)) if max(count, 1) >= pair[1]
    )
    return f"{figure3(count / factor)} {unit}"


def binary_size(count: float) -> str:
    """Bytes in powers of two, as capacities are."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


@dataclass(frozen=True)
class Table:
    """Floats get three significant figures. Columns of numbers are set to the right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()

    def cells(self) -> tuple[list[list[str]], list[bool]]:
        """Every row as text, the headers first; and for each column, whether it holds numbers."""
        cells = [
            [
                value
                if isinstance(value, str)
                else figure3(value)
                if isinstance(value, float)
                else str(value)
                for value in row
            ]
            for row in self.rows
        ]
        number = re.compile(
            r"[-+]?[\d.,]*(e[-+]\d+)?\s?(%|×|[µmn]?s|[kMG]?i?B|[GT](B|FLOP)/s)?( \([\d.,]+\))?"
        )
        numeric = [all(number.fullmatch(row[i]) for row in cells) for i in range(len(self.headers))]
        return [list(self.headers), *cells], numeric

    def markdown(self) -> str:
        (header, *rows), numeric = self.cells()
        rule: list[str] = [Markup("--:" if right else ":--") for right in numeric]
        lines = [f"| {' | '.join(map(escape, row))} |" for row in (header, rule, *rows)]
        return "\n\n".join(["\n".join(lines), *(f"*{escape(note)}*" for note in self.notes)])

    def text(self) -> str:
        rows, numeric = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, numeric, strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([*lines, *self.notes])


def narrowed(table: Table) -> Table:
    """With the second column's words under the first's, so that a phone has room for the figures."""
    rows = [
        [Markup(f"<b>{escape(str(name))}</b><br>{escape(str(words))}"), *rest]
        for name, words, *rest in table.rows
    ]
    return Table([table.headers[0], *table.headers[2:]], rows, table.notes)
