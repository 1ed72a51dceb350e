"""Lays out an edition's pages under _build/source, runs Jupyter Book on them, and adds the files that they link to."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import jupytext
import yaml

from kernelbook.base.errors import KernelbookError
from kernelbook.base.files import digest, write_atomically
from kernelbook.publish import chapter_pages, chapters, generated, settings, source_pages, wheel
from kernelbook.publish.chapters import Notebook, write_if_changed
from kernelbook.publish.edition import Edition
from kernelbook.publish.generated import Files
from kernelbook.publish.links import Linker
from kernelbook.publish.settings import Addresses
from kernelbook.records.status import fingerprinting_once

T = TypeVar("T")


def _remembered(file: Path, key: str, make: Callable[[], T]) -> T:
    if file.exists() and (saved := pickle.loads(file.read_bytes()))[0] == key:
        return saved[1]
    made = make()
    write_atomically(file, pickle.dumps((key, made)))
    return made


def _digest(files: Files) -> str:
    return digest(*map(str, files), *files.values())


def _content(root: Path, folder: str, edition: Edition) -> Files:
    """Of notebooks/, only what is in its folders: the files that chapters read or offer for download."""
    paths = (
        folder / file
        for file in wheel.files_under(root / folder)
        if file.parts[0] != "drawings" and (folder != "notebooks" or len(file.parts) > 1)
    )
    return {path: (root / path).read_bytes() for path in paths if edition.publishes(path)}


@fingerprinting_once()
def _laid_out(root: Path, notebooks: Mapping[str, Notebook], edition: Edition) -> tuple[Files, Files]:
    """What Jupyter Book reads, and what is published as it is."""
    build, linker, addresses = root / "_build", Linker(root, edition), Addresses.of(root)
    if edition.withholds:  # the repository holds the whole book
        addresses = Addresses(site=addresses.site)
    book, docs, results, offered = (
        _content(root, name, edition) for name in ("book", "docs", "results", "notebooks")
    )
    package = {path: data for path, data in wheel.package().items() if edition.publishes(path)}
    setting = {
        Path("_config.yml"): yaml.safe_dump(settings.config(root, addresses)).encode(),
        Path("_toc.yml"): yaml.safe_dump(edition.toc).encode(),
    }
    staged, raw = setting | book | docs, results | offered
    content, titles = staged | raw, {}  # the wheel's copy of the book

    for chapter in edition.chapters:
        notebook = chapter_pages.installing_from(
            edition.notebook(notebooks[chapter.name]), addresses, chapter.name
        )
        path = chapter.stored.relative_to(root)
        staged[path] = chapters.dump(chapter_pages.page(chapter, notebook, addresses, linker)).encode()
        content[path] = raw[path] = raw["_sources" / path] = chapters.dump(notebook).encode()
        script = edition.notebook(chapter.read()) if edition.withholds else None
        content[path.with_suffix(".py")] = (
            jupytext.writes(
                chapter_pages.installing_from(script, addresses, chapter.name), "py:percent"
            ).encode()
            if script
            else chapter.script.read_bytes()
        )
        titles[f"notebooks/{chapter.name}"] = chapter.title

    examples = {path: data for path, data in book.items() if path.parent.name == "examples"}
    evidence = digest(_digest(package | results | examples), edition.stamp, *titles.values(), *(
        name for chapter in edition.chapters for name in sorted(chapter.subjects())
    ))  # fmt: skip
    for path in (path for path in book | docs if path.with_suffix("").as_posix() in edition.pages):
        text = staged[path].decode()
        if "<!-- " in text:
            make = partial(generated.filled, text, edition)
            text, files = _remembered(build / "generated" / path, digest(evidence, text), make)
            raw |= files
        staged[path] = linker.linked(text, path.parent.as_posix()).encode()

    raw |= generated.scripts(book.get(Path("book/glossary.md"), b"").decode(), edition.chapters)
    raw |= source_pages.files(linker.sources, edition.publishes, build / "html")
    package |= {"content" / path: data for path, data in content.items()}
    key = digest(_digest(package), wheel.metadata())
    raw[Path(wheel.name())] = _remembered(build / "generated" / "wheel", key, partial(wheel.packed, package))
    return staged, raw


def _mirror(files: Files, folder: Path, listing: Path) -> None:
    """Writes only what has changed, and removes what the last call wrote and this one lacks."""
    for name in json.loads(listing.read_text()) if listing.exists() else ():
        if Path(name) not in files:
            (folder / name).unlink(missing_ok=True)
    write_if_changed(listing, json.dumps([*map(str, files)]))
    for path, data in files.items():
        write_if_changed(folder / path, data)


def render(root: Path, notebooks: Mapping[str, Notebook], edition: Edition) -> Path:
    """Any warning is an error. Unchanged sources keep their dates, so Sphinx does not read them again."""
    build = root / "_build"
    staged, raw = _laid_out(root, notebooks, edition)
    stamp = build / "edition"
    if not stamp.exists() or stamp.read_text() != edition.stamp:  # Sphinx never removes what it has published
        for folder in ("source", "html", ".doctrees", "jupyter_execute"):
            shutil.rmtree(build / folder, ignore_errors=True)
        write_if_changed(stamp, edition.stamp)
    _mirror(staged, build / "source", build / "staged.json")
    jupyter_book = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    options = ["--path-output", str(root), "--warningiserror", "--keep-going", "--quiet"]
    failed_before = build / "failed"  # Sphinx would not repeat a warning about an unchanged page
    options += ["--all"] if failed_before.exists() else []
    done = subprocess.run(
        [*jupyter_book, "build", str(build / "source"), *options],
        capture_output=True,
        text=True,
        env=os.environ | {"NO_COLOR": "1"},
    )
    if done.returncode:
        failed_before.touch()
        said = done.stderr.partition("Traceback")[0].strip() or done.stderr + done.stdout
        raise KernelbookError(f"Jupyter Book failed:\n{said[-4000:]}")
    failed_before.unlink(missing_ok=True)
    _mirror(raw, build / "html", build / "published.json")
    return build / "html"
