"""Every exercise is set in a chapter, passes when solved, and answers a likely mistake with its hint."""

import tomllib
from pathlib import Path

import pytest
from helpers import DEVICE

import kernelbook as kb
from kernelbook.measure.inputs import fit
from kernelbook.publish import chapters
from kernelbook.publish.topics import topics_of
from kernelbook.spec import catalog
from kernelbook.spec.exercise import FRACTION

T4_FREE_BYTES = 12 * 2**30
CHAPTERS = {chapter: chapter.script.read_text() for chapter in chapters.find(Path(__file__).parents[2])}


def setting(exercise):
    return [chapter for chapter, text in CHAPTERS.items() if f'"{exercise.name}"' in text]


def case(exercise, *values, suffix=""):
    topics = sorted(topics_of(setting(exercise)[0])) if setting(exercise) else []
    marks = [*map(pytest.mark.topic, topics), pytest.mark.xdist_group(exercise.name)]
    return pytest.param(exercise, *values, id=exercise.name + suffix, marks=marks)


EXERCISES = catalog.exercises().values()


@pytest.mark.parametrize("exercise", [*map(case, EXERCISES)])
def test_the_solution_passes(exercise):
    assert setting(exercise) and exercise.hints
    grade = kb.grade(exercise.name, exercise.solution)
    assert grade, grade
    if exercise.speed_bar and DEVICE == "cpu":
        assert grade.outcome == "speed not judged" and "Correct" not in grade.message, grade


@pytest.mark.parametrize("exercise", [*map(case, EXERCISES)])
def test_counts_go_with_a_timed_bar_unless_they_only_enforce_a_technique(exercise):
    kinds = [exercise.timed is not None, bool(exercise.against), exercise.technique]
    assert sum(kinds) == bool(exercise.counts), (
        "With counts, set one of timed=CASE, against=RUNG and technique=True; see docs/adding.md."
    )
    operation = exercise.operation
    assert not (exercise.technique and operation.timed), "an operation that the book times is no toy"
    if exercise.timed is not None:
        moved, flops = (
            operation.evaluate(work, exercise.timed) for work in (operation.least_bytes, operation.flops)
        )
        assert moved >= 2**25 or flops >= 2**28, "too little work to time"
        assert fit(operation, exercise.timed, T4_FREE_BYTES) == operation.complete(exercise.timed)
        assert 0 < exercise.fraction <= FRACTION and any(hint.when == "slow" for hint in exercise.hints)


MISTAKES = [  # each is a replacement in a solution, and some words of the hint that it must get
    case(catalog.exercises()[name], mistake, suffix=f"-{number}")
    for path in sorted(catalog.folder_of(catalog.EXERCISES).glob("*/solutions/mistakes.toml"))
    for name, mistakes in tomllib.loads(path.read_text()).items()
    for number, mistake in enumerate(mistakes)
]


@pytest.mark.parametrize(("exercise", "mistake"), MISTAKES)
def test_a_mistake_fails_and_gets_its_hint(exercise, mistake, tmp_path):
    for beside in exercise.solution.parent.glob(f"{exercise.solution.stem}.*"):
        (tmp_path / beside.name).write_text(beside.read_text().replace(mistake["right"], mistake["wrong"]))
    grade = kb.grade(exercise.name, tmp_path / exercise.solution.name)
    assert not grade and mistake["hint"] in grade.message.partition("Hint: ")[2], grade


def test_a_call_of_torch_does_not_pass():
    grade = kb.grade("vector_add.numbered", lambda a, b: a + b)
    assert not grade and "torch does the work (add)" in grade.message, grade


@pytest.mark.topic("case_studies")
@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("heat_rk4.ten_passes", "passes per time step 11,"),
        ("channel_histogram.blank_page", "wavefronts per shared atomic 32,"),
    ],
)
def test_the_rung_to_beat_misses_the_count_bar(name, figure):
    exercise = catalog.exercises()[name]
    grade = kb.grade(name, exercise.operation.rung(exercise.against).load())
    assert grade.outcome == "over a count" and figure in grade.message and "Hint" in grade.message, grade
