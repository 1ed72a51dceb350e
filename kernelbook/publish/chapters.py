"""A chapter's two files: the .py that is edited, and the .ipynb that holds its recorded outputs."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import nbformat

from kernelbook.base.errors import KernelbookError
from kernelbook.base.files import digest, read_text, write_atomically
from kernelbook.publish import kernel_cells, setup_cell
from kernelbook.records.store import Store
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Measurement

Notebook = Any


def cells_digest(notebook: Notebook) -> str:
    return digest(
        *(f"{cell.cell_type}\n{cell.source.strip()}" for cell in notebook.cells if cell.source.strip())
    )


def is_claim(cell: Any) -> bool:
    return "claim" in cell.metadata.get("tags", ())


def read_notebook(path: Path) -> Notebook:
    try:
        return nbformat.reads(read_text(path), as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise KernelbookError(
            f"{path} is not a valid notebook ({error}). Restore it, or delete it."
        ) from None


def write_if_changed(path: Path, data: bytes | str) -> None:
    data = data.encode() if isinstance(data, str) else data
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)


@dataclass(frozen=True)
class Chapter:
    script: Path

    @property
    def name(self) -> str:
        return self.script.stem

    @property
    def aliases(self) -> tuple[str, str]:
        """With its number and without."""
        return self.name, self.name.partition("_")[2]

    @property
    def number(self) -> str:
        return self.name.partition("_")[0].lstrip("0") or "0"

    @property
    def title(self) -> str:
        """With its number."""
        found = re.search(r"^# # (.*)", read_text(self.script), re.MULTILINE)
        return f"{self.number}. {found[1] if found else self.name}"

    @property
    def stored(self) -> Path:
        return self.script.with_suffix(".ipynb")

    def read(self) -> Notebook:
        """The script as a notebook with no outputs."""
        return jupytext.reads(read_text(self.script), fmt="py:percent")

    def as_stored(self) -> Notebook:
        return read_notebook(self.stored) if self.stored.exists() else with_outputs(self.read(), [])

    def code(self) -> list[str]:
        return [cell.source for cell in self.read().cells if cell.cell_type == "code"]

    def update_setup_cell(self, url: str) -> None:
        text = read_text(self.script)
        cell = re.compile(r'^(# %% tags=\["setup"[^\n]*\n)(.*?)(?=\n*^# %%|\n*\Z)', re.DOTALL | re.MULTILINE)
        updated = cell.sub(
            lambda found: found[1] + setup_cell.updated(found[2], url, where=self.script.name), text, count=1
        )
        if updated != text:
            write_atomically(self.script, updated)

    def update_kernel_cells(self) -> None:
        write_if_changed(self.script, kernel_cells.filled(read_text(self.script), self.script.name))

    def refuse_unsynced_edits(self) -> None:
        """Edits in the .ipynb are those that match neither the last build nor the script."""
        if not self.stored.exists():
            return
        stored = read_notebook(self.stored)
        if cells_digest(stored) not in (
            stored.metadata.get("kernelbook", {}).get("cells"),
            cells_digest(self.read()),
        ):
            raise KernelbookError(
                f"{self.stored} has edits that {self.script.name} lacks, and a build would overwrite them. "
                f"To keep them: jupytext --to py:percent {self.stored} (this replaces the .py), or move the "
                "notebook elsewhere. To drop them, delete the notebook. Nothing was changed."
            )

    def measurements(self) -> list[Measurement]:
        """The declared measurements that the chapter names."""
        quoted = set(re.findall(r'"([\w.-]+)"', read_text(self.script)))
        return [found for name, found in catalog.measurements().items() if name in quoted]

    def subjects(self) -> set[str]:
        """The names of those, of its own operations' measurements, and of any that it tells you to record or may put together."""
        text = read_text(self.script)
        quoted, endings = set(re.findall(r'"([\w.-]+)"', text)), set(re.findall(r'\}\.([\w.-]+)"', text))
        quoted.update(*map(str.split, re.findall(r"`kernelbook record ([^`]+)`", text)))
        own = {name for name, operation in catalog.operations().items() if operation.chapter == self.name}
        return {
            name
            for name in catalog.measurements()
            for start, _, end in [name.partition(".")]
            if name in quoted or start in own or (start in quoted and end in endings)
        }

    def missing_records(self) -> list[str]:
        return [found.name for found in self.measurements() if not Store.book().path(found.name).exists()]


def find(root: Path) -> list[Chapter]:
    return [Chapter(path) for path in sorted((root / "notebooks").glob("[0-9]*.py"))]


def with_outputs(notebook: Notebook, outputs: list[list[Any]]) -> Notebook:
    """The script's notebook with each code cell's outputs, and nothing that varies between runs."""
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        seen[cell.source] += 1
        cell.id = digest(cell.source, str(seen[cell.source]))[:8]
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        if is_claim(cell):  # folded in JupyterLab and in Colab
            cell.metadata |= {"jupyter": {"source_hidden": True}, "cellView": "form"}
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, (cell, made) in enumerate(zip(code, outputs, strict=False), start=1):
        cell.execution_count = count
        cell.outputs = nbformat.from_dict(made)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    kept = ("formats", "cell_metadata_filter", "custom_cell_magics", "notebook_metadata_filter")
    notebook.metadata = {
        "accelerator": "GPU",
        "jupytext": {
            key: value for key, value in notebook.metadata.get("jupytext", {}).items() if key in kept
        },
        "kernelbook": {"cells": cells_digest(notebook)},
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    return notebook


def dump(notebook: Notebook) -> str:
    return nbformat.writes(notebook) + "\n"
