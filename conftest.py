"""Test settings shared by tests/ and the chapters: topics, GPU skips and nbval's strictness."""

import functools
import os
import re
import tempfile
from collections.abc import Set
from pathlib import Path

import pytest

from kernelbook.base.machine import has_nvidia_gpu, is_live
from kernelbook.spec import catalog

collect_ignore = [
    "notebooks/lab"
]  # red until a student solves it; tests/book/test_lab_files.py runs it both ways


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--topic", help="only one part of the book, as in tiling, or one folder, as in tiling/sgemm"
    )


def pytest_configure(config: pytest.Config) -> None:
    if topic := config.getoption("topic"):
        folders = [f"{path.parts[-3]}/{path.parts[-2]}" for path in catalog.root().glob("*/*/*.py")]
        if topic not in (*catalog.topics(), *folders):
            raise pytest.UsageError(
                f"There is no topic {topic!r}. Name a folder under kernels/, as in tiling/sgemm, "
                f"or one of: {', '.join(catalog.topics())}."
            )
    if hasattr(config.option, "nbval"):
        config.option.nbval_current_env = True
        if not (config.option.nbval or config.option.nbval_lax):
            setattr(config.option, "nbval_lax" if is_live() else "nbval", True)
    workspace = tempfile.TemporaryDirectory(prefix="kernelbook-tests-")
    config.add_cleanup(workspace.cleanup)
    os.environ["KERNELBOOK_WORKSPACE"] = workspace.name


@functools.cache
def _topics_of_file(path: Path, part: str) -> Set[str]:
    """A chapter's own, or the folders of a part that a file of tests imports from."""
    from kernelbook.publish.chapters import Chapter
    from kernelbook.publish.topics import folders_named, topics_of

    if path.suffix == ".ipynb":
        return topics_of(Chapter(path.with_suffix(".py")))
    return folders_named(part, path.read_text())


def _belongs(item: pytest.Item, topic: str) -> bool:
    part = topic.partition("/")[0]
    if topic == part and item.get_closest_marker("slow"):
        return False
    marked = {marker.args[0] for marker in item.iter_markers("topic")}
    if item.path.suffix == ".ipynb" or part in marked:
        marked |= _topics_of_file(item.path, part)
    return topic in marked


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Importing the other topics' tests would take longer than running a small topic."""
    path, topic = collection_path, config.getoption("topic") or ""
    part = topic.partition("/")[0]
    if topic and path.match("[0-9]*.ipynb"):
        return topic not in _topics_of_file(path, part) or None
    if topic and path.match("test_*.py"):
        text = path.read_text()
        marked = re.search(rf'mark\.topic(?!\("(?!{part}))', text)  # with this part, or with a variable
        all_slow = re.search(r"pytestmark = \[\s*pytest\.mark\.slow", text)
        return not marked or bool(all_slow and topic == part) or None
    return None


@functools.cache
def _missing_records(notebook: Path) -> list[str]:
    from kernelbook.publish.chapters import Chapter

    return [] if is_live() else Chapter(notebook.with_suffix(".py")).missing_records()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if topic := config.getoption("topic"):
        items[:] = [item for item in items if _belongs(item, topic)]
    for item in items:
        if item.get_closest_marker("gpu") and not has_nvidia_gpu():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))  # its cells share one kernel
            if missing := _missing_records(item.path):
                item.add_marker(pytest.mark.skip(reason=f"no record of {', '.join(missing)}"))
