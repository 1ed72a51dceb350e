"""`make test TOPIC=` selects one part of the book, or one folder under kernels/."""

import subprocess
import sys
from pathlib import Path

from kernelbook.publish import chapters
from kernelbook.publish.topics import topics_of
from kernelbook.spec import catalog

ROOT = Path(__file__).parents[2]
COMPILES = "test_source_compiles_for_each_architecture_that_it_runs_on"


def collected(topic):
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "--topic", topic]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_chapter_belongs_to_its_own_part_alone():
    parts = {found.aliases[1]: topics_of(found) & set(catalog.topics()) for found in chapters.find(ROOT)}
    assert parts["training_step"] == {"training"} and parts["accelerator_model"] == {"accelerator"}
    assert set().union(*parts.values()) == set(catalog.topics())


def test_a_part_has_its_rungs_chapters_claims_and_exercises_and_nothing_slow():
    tests = collected("tiling").stdout
    for name in (
        "[sgemm-",
        "[softmax-",
        "test_sgemm.py",
        "_fusion.ipynb",
        "_fusion-claim_",
        "test_exercises.py",
    ):
        assert name in tests
    assert COMPILES not in tests and "[hgemm-" not in tests and "_roofline.ipynb" not in tests


def test_a_folder_has_its_slow_tests_and_not_its_neighbours():
    tests = collected("transformers/megakernel").stdout
    for name in (
        "[megakernel-",
        "test_megakernel.py",
        "_last_microseconds.ipynb",
        f"{COMPILES}[01_persistent.cu",
    ):
        assert name in tests
    assert "[paged-" not in tests and "_sampling.ipynb" not in tests


def test_an_unknown_topic_is_refused():
    done = collected("tiling/nothing")
    assert done.returncode and "There is no topic" in done.stderr
