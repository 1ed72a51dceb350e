"""The topics of a chapter, by which `make test TOPIC=` selects it."""

import functools
import re
from pathlib import Path

from kernelbook.base.files import read_text
from kernelbook.publish.chapters import Chapter
from kernelbook.publish.settings import read_yaml
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Experiment

_CAPTIONS = {catalog.CAPSTONE.rpartition(".")[2]: "hardware"}  # every other part has its folder's name


@functools.cache
def topics_of(chapter: Chapter) -> frozenset[str]:
    """Its part of the book, and as PART/NAME each folder of that part that it imports from or measures."""
    part = _parts(chapter.script.parents[1]).get(chapter.name)
    packages = [
        found.function if isinstance(found, Experiment) else found.operation.package
        for found in chapter.measurements()
    ]
    packages += [found.package for found in catalog.operations().values() if found.chapter == chapter.name]
    text = " ".join([read_text(chapter.script), *packages])
    return frozenset([part, *folders_named(part, text)] if part else [])


def folders_named(part: str, text: str) -> set[str]:
    return {f"{part}/{name}" for name in re.findall(rf"\bkernels\.{part}\.(\w+)", text)}


@functools.cache
def _parts(root: Path) -> dict[str, str]:
    """Each chapter's part, by the caption above it in _toc.yml."""
    return {
        name: topic
        for part in read_yaml(root / "_toc.yml").get("parts", ())
        for topic in catalog.topics()
        if _CAPTIONS.get(topic, topic) in part["caption"].lower().replace(" ", "_")
        for name in re.findall(r"notebooks/(\w+)", str(part))
    }
