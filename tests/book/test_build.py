"""The build, on a tiny book of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import snapshot

from kernelbook import KernelbookError
from kernelbook.publish.build import build
from kernelbook.publish.execute import tidied

ROOT = Path(__file__).parents[2]
CHAPTER = """\
# %% [markdown]
# # Tiny

# %% tags=["parameters"]
mode = ""

# %% tags=["setup"]
pass

# %%
from kernelbook import page
from kernelbook.figures.style import canvas

for name in ("first", "second"):
    with canvas(1) as drawing:
        drawing.alt = f"The {name} picture"
    page.show(drawing.picture)
"""
pytestmark = pytest.mark.slow


@pytest.fixture
def tiny(empty_book):
    shutil.copy(ROOT / "_config.yml", empty_book)
    (empty_book / "_toc.yml").write_text(
        "format: jb-book\nroot: book/welcome\nchapters:\n- file: notebooks/01_tiny\n"
    )
    (empty_book / "book/_static").mkdir()
    (empty_book / "book/_static/kernelbook.css").touch()
    (empty_book / "book/welcome.md").write_text("# Welcome\n\n<!-- scoreboard -->\n")
    (empty_book / "notebooks/01_tiny.py").write_text(CHAPTER)
    return empty_book


def built(*names, force=False, withheld=()):
    said = []
    site = build(names, recorded=True, force=force, execute=True, say=said.append, withheld=withheld)
    return " ".join(said), (site / "notebooks/01_tiny.html").read_text()


def test_a_build_is_repeatable_cached_and_leaves_edits_alone(tiny):
    said, html = built()
    assert "executing" in said
    assert 'alt="The first picture"' in html and 'alt="The second picture"' in html
    assert "colab.research" not in html
    assert "not measured" in (tiny / "_build/html/book/welcome.html").read_text()

    before = snapshot(tiny / "notebooks")
    built("tiny", force=True)
    assert snapshot(tiny / "notebooks") == before

    script, stored = tiny / "notebooks/01_tiny.py", tiny / "notebooks/01_tiny.ipynb"
    script.write_text(script.read_text().replace("# # Tiny", "# # Renamed"))
    said, html = built()
    assert "unchanged" in said and "Renamed" in html

    notebook = nbformat.read(stored, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("my_answer = 42"))
    nbformat.write(notebook, stored)
    before = snapshot(tiny / "notebooks")
    with pytest.raises(KernelbookError, match="a build would overwrite them"):
        built()
    assert snapshot(tiny / "notebooks") == before

    subprocess.run([sys.executable, "-m", "jupytext", "--to", "py:percent", stored], check=True)
    assert "my_answer" in built()[1]


def test_one_setting_feeds_the_colab_button_and_the_setup_cell(tiny):
    config = tiny / "_config.yml"
    config.write_text(config.read_text().replace('url: ""', 'url: "https://github.com/OWNER/NAME"'))
    assert "colab.research.google.com/github/OWNER/NAME/blob/main/notebooks/01_tiny.ipynb" in built()[1]
    assert (
        'REPOSITORY = \\"https://github.com/OWNER/NAME\\"' in (tiny / "notebooks/01_tiny.ipynb").read_text()
    )


def test_a_chapter_with_no_record_is_published_under_a_banner(tiny):
    (tiny / "notebooks/01_tiny.py").write_text(f'{CHAPTER}\nraise SystemError("sgemm.ladder")\n')
    assert "Not yet measured" in built()[1]


def test_nothing_withheld_or_cut_is_left_anywhere_on_the_site(tiny):
    script, toc = tiny / "notebooks/01_tiny.py", tiny / "_toc.yml"
    script.write_text(
        f'{CHAPTER}page.answer("It is a zebrafish.")\npage.solution("sigmoid.dealt")\n'
        'page.download("lab/lab.py", "lab/solution.py")\n'
    )
    (tiny / "notebooks/02_study.py").write_text(CHAPTER.replace("Tiny", "Okapi") + '"swiglu.speed"\n')
    (tiny / "notebooks/lab").mkdir()
    (tiny / "notebooks/lab/solution.py").write_text("# narwhal")
    shutil.copytree(ROOT / "results/swiglu", tiny / "results/swiglu")
    (tiny / "book/welcome.md").write_text(
        "# Welcome\n\n[The study](../notebooks/02_study.ipynb)\n\n<!-- scoreboard -->\n"
    )
    whole = toc.read_text() + "- file: notebooks/02_study\n"
    toc.write_text(whole)
    secrets = [b"zebrafish", b"like cards", b"narwhal", b"lab/solution.py", b"Okapi", b"swiglu.speed"]

    def published():
        everything = b"".join(
            data for path, data in snapshot(tiny / "_build/html").items() if "_static" not in path.parts
        )
        return [secret in everything for secret in secrets]

    built()
    assert all(published())
    notebooks = snapshot(tiny / "notebooks")
    assert "lab/lab.py" in built(withheld=["solutions", "study"])[1]
    assert not any(published())
    assert snapshot(tiny / "notebooks") == notebooks
    toc.write_text(whole.replace("- file: notebooks/02_study\n", ""))
    built()
    assert published() == [True] * 4 + [False] * 2
    with pytest.raises(KernelbookError, match="Did you mean solutions"):
        built(withheld=["solution"])


def test_printed_text_is_one_output_however_it_was_flushed():
    def printed(name, text):
        return {"output_type": "stream", "name": name, "text": text}

    outputs = [
        printed("stdout", "a"),
        {"data": {"text/plain": ""}},
        printed("stdout", "b"),
        printed("stderr", "c"),
    ]
    assert tidied(outputs) == [printed("stdout", "ab"), printed("stderr", "c")]


def test_a_failing_cell_and_a_warning_each_fail_the_build(tiny):
    (tiny / "notebooks/01_tiny.py").write_text(f"{CHAPTER}\n1 / 0\n")
    with pytest.raises(KernelbookError, match="ZeroDivisionError"):
        built()
    (tiny / "notebooks/01_tiny.py").write_text(CHAPTER)
    (tiny / "book/welcome.md").write_text("# Welcome\n\n[gone](gone.md)\n")
    for _ in range(2):
        with pytest.raises(KernelbookError, match="gone"):
            built()
