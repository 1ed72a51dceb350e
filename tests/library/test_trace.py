"""Counts by launch and by line, and what is built on them: triage, and bars on exercises."""

import json

import pytest
from helpers import DOUBLE, DOUBLE_CU, kernel_from

import kernelbook as kb
from kernelbook import chapter
from kernelbook.cli.main import main
from kernelbook.figures import trace as figures
from kernelbook.spec import catalog

SIDE = 8192
WARPS = SIDE * SIDE // 32


def test_the_transposes_counts_are_those_worked_by_hand(tmp_path, capsys):
    assert (
        main(["trace", "transpose", "--rung", "naive", "--rung", "tiled", "--rung", "padded", "--json"]) == 0
    )
    (tmp_path / "trace.json").write_text(text := capsys.readouterr().out)
    naive, tiled, padded = json.loads(text)
    assert naive["sampled"] and naive["emulated"]
    assert [
        naive[f"{kind}_{unit}"] / WARPS for kind in ("load", "store") for unit in ("requests", "sectors")
    ] == [1, 4, 1, 32]
    assert [
        (rung["shared_wavefronts"] / WARPS, rung["shared_conflicts"] / WARPS) for rung in (tiled, padded)
    ] == [(33, 31), (2, 0)]
    (line,) = (line for line in tiled["lines"] if line["shared_conflicts"])
    assert "tile[" in line["source"] and line["shared_conflicts"] == tiled["shared_conflicts"]

    assert main(["triage", str(tmp_path / "trace.json")]) == 0
    first, second, third = capsys.readouterr().out.split("\n\n")
    assert "neighbouring addresses" in first and "Pad or rearrange" in second and "Pad" not in third


def test_a_readers_kernel_is_shown_by_line_and_by_lane(tmp_path):
    kernel = kernel_from(tmp_path, DOUBLE_CU.replace("x[i]", "x[2 * i % n]"))
    traces = kb.trace(DOUBLE, kernel, case="small")
    assert not traces[0].sampled and (traces[0].counts.load_requests, traces[0].counts.load_sectors) == (
        8,
        64,
    )
    assert "kernel.cu:4  if (i < n) out[i]" in repr(traces) and "Emulated" in repr(traces)
    assert "sector   0  0  0  0  1  1  1  1  2" in repr(traces)
    assert "global load of x: 8 sectors" in figures.warp_picture(traces[0]).alt


def test_the_transposes_counts_agree_with_nsights_records():
    from kernelbook.kernels.machine.emulator import agreement, measure

    rows = agreement.compare(2, 100_000, ("transpose",))["rungs"]
    assert len(rows) >= 3 and all(
        measure.sectors_agree(row) and measure.wavefronts_agree(row) for row in rows
    )
    rows[0]["emulated"]["load_sectors"] *= 1.03
    assert not measure.sectors_agree(rows[0])


def test_the_recorded_agreement_is_with_todays_profiles():
    """Its fingerprint does not cover other records. If this fails: kernelbook record emulator.agreement --force"""
    from kernelbook.kernels.machine.emulator import agreement

    rows = chapter.recording("emulator.agreement").data["rungs"]
    assert {(row["record"], row["rung"]): row["nsight"] for row in rows} == {
        (run.name, rung.name): agreement.nsight_counts(result.counters)
        for _, run, _, rung, result in agreement.profiled(())
    }


def test_what_launches_nothing_says_so():
    with pytest.raises(kb.KernelbookError, match="launches no CUDA or Triton kernel"):
        kb.trace(DOUBLE, lambda x: 2 * x, case="small")


def test_bank_conflicts_are_graded_with_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("kernelbook.course.grading.has_gpu", lambda: False)
    text = catalog.exercises()["transpose.swizzled"].solution.read_text()
    grade = kb.grade("transpose.swizzled", kernel_from(tmp_path, text))
    assert grade.outcome == "speed not judged" and "bank conflicts 0" in repr(grade)
    assert not repr(grade).startswith("Correct")
    grade = kb.grade(
        "transpose.swizzled", kernel_from(tmp_path, text.replace(" ^ y]", "]").replace(" ^ lane]", "]"))
    )
    assert not grade and grade.outcome == "over a count"
