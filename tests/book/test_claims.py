"""Runs each chapter's claim cells, and holds each claim to the sentence that it quotes."""

import ast
import functools
import re
from pathlib import Path

import pytest

from kernelbook.publish import chapters
from kernelbook.publish.topics import topics_of
from kernelbook.records.status import fingerprinting_once

NEAR = 3  # cells of prose or code before a claim, in which its sentence must stand
CHAPTERS = chapters.find(Path(__file__).parents[2])


@functools.cache
def cells_of(chapter):
    return chapter.read().cells


def claims(chapter):
    cells = cells_of(chapter)
    marks = [pytest.mark.topic(topic) for topic in sorted(topics_of(chapter))]
    for index, cell in enumerate(cells):
        if not chapters.is_claim(cell):
            continue
        before = [earlier.source for earlier in cells[:index] if not chapters.is_claim(earlier)][-NEAR:]
        for node in ast.parse(cell.source).body:
            assert isinstance(node, ast.FunctionDef), f"{chapter.name}: a claim cell holds only functions"
            if node.name.startswith("claim_"):
                yield pytest.param(
                    chapter, node, " ".join(before), id=f"{chapter.name}-{node.name}", marks=marks
                )


def definitions(chapter):
    """The chapter's imports and its claim cells. No other cell is run."""
    names = {}
    for cell in cells_of(chapter):
        if chapters.is_claim(cell):
            exec(compile(cell.source, f"a claim cell of {chapter.name}", "exec"), names)
        elif "hide-input" in cell.metadata.get("tags", ()):
            imports = [
                node for node in ast.parse(cell.source).body if isinstance(node, ast.Import | ast.ImportFrom)
            ]
            exec(ast.unparse(imports), names)
    return names


def words(text):
    return re.sub(r"\s+", " ", text)


@pytest.fixture(autouse=True, scope="module")
def fingerprints():
    with fingerprinting_once():
        yield


def pytest_generate_tests(metafunc):
    topic = metafunc.config.getoption("topic")
    chosen = [chapter for chapter in CHAPTERS if not topic or topic in topics_of(chapter)]
    metafunc.parametrize(
        ("chapter", "claim", "prose"), [found for chapter in chosen for found in claims(chapter)]
    )


def test_a_claim_is_on_the_page_and_true(chapter, claim, prose):
    quotes = (ast.get_docstring(claim) or "").splitlines()
    assert quotes and any(isinstance(node, ast.Assert) for node in ast.walk(claim))
    for quote in quotes:
        assert len(quote) > 10 and words(quote) in words(prose), (
            "the sentence has changed, so look at its claim"
        )
    definitions(chapter)[claim.name]()
