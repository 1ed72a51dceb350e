"""Synthesis and simulation as records: made with no GPU, never made by a chapter, and read with no tools."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kernelbook import KernelbookError, chapter
from kernelbook.cli import main as cli
from kernelbook.publish.chapters import Chapter
from kernelbook.publish.topics import topics_of
from kernelbook.records import fingerprint, format, status
from kernelbook.records.store import Store
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Experiment

pytestmark = pytest.mark.topic("accelerator")
CHAPTERS = [
    script
    for name in ("accelerator_model", "tile_compiler", "rtl")
    for script in Path(__file__).parents[2].glob(f"notebooks/*_{name}.py")
]


def python(script, *absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    return subprocess.run([sys.executable, "-c", blocked + script], capture_output=True, text=True)


def test_one_is_recorded_with_no_gpu_and_labelled_by_its_tool(empty_book, monkeypatch):
    pytest.importorskip("amaranth", reason="needs the `accelerator` extra")
    function = catalog.measurement("rtl.random").function
    tiny = Experiment("demo.tiny", function, {"count": 1, "longest": 3}, offline="accelerator")
    monkeypatch.setattr(catalog, "measurements", lambda: {tiny.name: tiny})
    monkeypatch.setattr("kernelbook.base.machine.has_gpu", lambda: False)
    assert cli.main(["status", "--strict"]) == 1
    assert cli.main(["record", "demo", "--out", "new.zip"]) == 0
    assert cli.main(["import", "new.zip"]) == cli.main(["status", "--strict"]) == 0
    assert chapter.recording(tiny.name).provenance.startswith("Amaranth 0.5")
    tiny.arguments["count"] = 2
    assert status.status_of(tiny).state == "stale"


def test_recording_without_the_tools_names_the_extra(empty_book):
    done = python(
        "from kernelbook.cli import main as cli; sys.exit(cli.main(['record', 'synthesis.2x2']))",
        "amaranth",
        "torch",
    )
    assert done.returncode == 1 and "pip install '.[accelerator]'" in done.stderr
    assert not Store.book().names()


def test_a_live_chapter_reads_the_record(monkeypatch):
    monkeypatch.setattr(chapter, "is_live", lambda: True)
    monkeypatch.setattr(chapter, "_live", lambda _: pytest.fail("it started measuring"))
    run = chapter.measure("synthesis.4x4")
    assert not run.live and all(name in run.provenance for name in ("Yosys 0.", "nextpnr 0.", "LFE5U-85F"))


def test_a_record_with_neither_a_gpu_nor_an_origin_is_damaged():
    record = Store.book().load("synthesis.4x4")
    del record["origin"]
    with pytest.raises(KernelbookError, match="damaged"):
        format.parse(json.dumps(record).encode(), "it")


def test_a_synthesis_depends_on_the_rtl_and_a_simulation_on_the_compiler_too():
    synthesis, simulation = (
        {path.name for path in fingerprint.files_of(catalog.measurement(name))}
        for name in ("synthesis.4x4", "rtl.ladder")
    )
    assert {"synthesis.py", "baseline.py", "array.py", "requantize.py"} <= synthesis
    assert {"bench.py", "lowering.py", "planning.py"} <= simulation - synthesis


@pytest.mark.parametrize("script", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_runs_without_torch_or_amaranth_and_says_what_it_skips(script):
    assert "accelerator" in topics_of(Chapter(script))
    run = f"from kernelbook import page; page._display = print; import runpy; runpy.run_path({str(script)!r})"
    done = python(run, "torch", "amaranth")
    assert done.returncode == 0, done.stderr
    assert ("Skipped" in done.stdout) == (
        "find_spec(" in script.read_text().partition('tags=["hide-input"]')[2]
    )
