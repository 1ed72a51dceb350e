"""Executes chapters with papermill, unless nothing that they read has changed."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import nbformat
import papermill

from kernelbook.base.errors import KernelbookError
from kernelbook.base.files import digest, write_atomically
from kernelbook.base.machine import has_gpu
from kernelbook.base.progress import Say
from kernelbook.publish.chapters import Chapter
from kernelbook.publish.wheel import package_folders

Outputs = list[list[Any]]  # of each code cell
MOST_AT_ONCE = 8  # each may load torch

# A first and a last cell, which note the files and folders that the chapter reads.
_WATCH = """\
import sys as _sys
def _watch(event, arguments, read=(_read := set())):
    if event in ("open", "os.scandir") and not isinstance(arguments[0], int | None):
        read.add(arguments[0])
_sys.addaudithook(_watch)"""
_REPORT = """\
import json as _json, os as _os, pathlib as _pathlib
_files = [*_read, *(vars(module).get("__file__") for name, module in [*_sys.modules.items()] if name.startswith("kernelbook"))]
_pathlib.Path({report!r}).write_text(_json.dumps([_os.path.realpath(_os.fsdecode(file)) for file in _files if file]))"""


def executed(
    chapters: Sequence[Chapter], mode: str, build: Path, force: bool, say: Say
) -> Generator[tuple[Chapter, Outputs], None, None]:
    """Each chapter as it is finished. They run side by side, unless they would share a GPU."""
    due = []
    for chapter in chapters:
        saved = _saved(chapter, mode, build)
        cached = json.loads(saved.read_text()) if saved.exists() and not force else {}
        if cached and cached["key"] == _key(chapter, cached.get("read", ())):
            say(f"{chapter.name}: unchanged")
            yield chapter, cached["outputs"]
        else:
            due.append(chapter)
    if not due:
        return
    at_once = 1 if has_gpu() else min(len(due), os.cpu_count() or 1, MOST_AT_ONCE)
    say(f"executing {len(due)} of {len(chapters)} chapters, {mode}, {at_once} at a time")
    # In processes of their own, because papermill changes the current folder.
    pool = ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"))
    try:
        running = {pool.submit(_execute, chapter, mode, build): chapter for chapter in due}
        for done in as_completed(running):
            outputs = done.result()
            say(f"{running[done].name}: executed")
            yield running[done], outputs
    finally:
        pool.shutdown(cancel_futures=True)


def _saved(chapter: Chapter, mode: str, build: Path) -> Path:
    return build / "executed" / mode / f"{chapter.name}.json"


def _key(chapter: Chapter, read: Iterable[str]) -> str:
    """Of the chapter's code, and of the present state of what it read."""

    def state(path: Path) -> bytes | str:
        if path.is_dir():
            return " ".join(sorted(item.name for item in path.glob("[!._]*")))
        return path.read_bytes() if path.exists() else ""

    return digest(*chapter.code(), *(state(Path(path)) for path in read))


def _books_own(read: Iterable[Path], root: Path) -> list[Path]:
    """With each record's folder, since a chapter may only have looked to see whether a screenshot is there."""
    folders = {*package_folders().values(), root / "results", root / "notebooks"}
    own = {path for path in read if not folders.isdisjoint(path.parents) and "__pycache__" not in path.parts}
    return sorted(own | {path.parent for path in own if path.parent.parent == root / "results"})


def _execute(chapter: Chapter, mode: str, build: Path) -> Outputs:
    began, notebook = time.time(), chapter.read()
    with tempfile.TemporaryDirectory() as scratch:
        # A kernel of our own, so that chapters run in this Python whatever "python3" means to Jupyter.
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
        spec = {"argv": argv, "language": "python", "display_name": "Kernelbook"}
        write_atomically(Path(scratch, "kernels/kernelbook/kernel.json"), json.dumps(spec))
        source, report = Path(scratch, chapter.stored.name), Path(scratch, "read.json")
        first, last = (
            nbformat.v4.new_code_cell(code, metadata={"tags": ["injected"]})
            for code in (_WATCH, _REPORT.format(report=str(report)))
        )
        notebook.cells = [first, *notebook.cells, last]
        nbformat.write(notebook, source)
        workspace = build / "workspace" if mode == "live" else Path(scratch, "workspace")
        os.environ.update(JUPYTER_PATH=scratch, KERNELBOOK_MODE=mode, KERNELBOOK_WORKSPACE=str(workspace))
        if not has_gpu():  # every core already has a chapter
            os.environ.setdefault("OMP_NUM_THREADS", "1")
        try:
            done = papermill.execute_notebook(
                source, None, {"mode": mode}, kernel_name="kernelbook", language="python", cwd=chapter.script.parent,
                progress_bar=has_gpu() and sys.stderr.isatty(),
            )  # fmt: skip
        except papermill.PapermillExecutionError as error:
            raise KernelbookError(
                f"{chapter.name} failed in this cell:\n{error.source}\n\n{error.ename}: {error.evalue}"
            ) from None
        read = _books_own(map(Path, json.loads(report.read_text())), build.parent.resolve())
    outputs = [
        tidied(cell.outputs)
        for cell in done.cells
        if cell.cell_type == "code"
        and not {"injected", "injected-parameters"} & set(cell.metadata.get("tags", ()))
    ]
    # A file that was saved meanwhile may have been read before that, so these outputs do not stand for it.
    if not any(
        path.is_file() and began < path.stat().st_mtime < time.time() for path in (chapter.script, *read)
    ):
        names = [*map(str, read)]
        saved = {"key": _key(chapter, names), "read": names, "outputs": outputs}
        write_atomically(_saved(chapter, mode, build), json.dumps(saved))
    return outputs


def tidied(outputs: list[Any]) -> list[Any]:
    """With printed text joined: the kernel cuts it where it happens to flush."""
    kept: list[Any] = []
    for output in outputs:
        if "name" in output and kept and kept[-1].get("name") == output["name"]:
            kept[-1]["text"] += output["text"]
        else:
            kept.append(output)
    return kept
