"""The edits to CUTLASS's example, and what a reader can do with them. Only the slow test compiles."""

import ctypes
import subprocess
from dataclasses import replace
from importlib import metadata

import pytest
import torch
from helpers import DEVICE

import kernelbook as kb
from kernelbook import chapter
from kernelbook.base import paths
from kernelbook.base.errors import KernelbookError, Refused, Unsupported
from kernelbook.exercises.cutlass import grading
from kernelbook.exercises.cutlass.solutions.stages import stages_needed
from kernelbook.kernels.tensor_cores.cutlass import example as building
from kernelbook.kernels.tensor_cores.cutlass import trying
from kernelbook.kernels.tensor_cores.cutlass.example import NAME, Wheel, edited, types_only
from kernelbook.kernels.tensor_cores.cutlass.launch import gemm
from kernelbook.kernels.tensor_cores.cutlass.measure import SMALL, TRITON
from kernelbook.kernels.tensor_cores.cutlass.op import CUTLASS, VARIANTS
from kernelbook.kernels.tensor_cores.cutlass.trying import before_after
from kernelbook.kernels.tensor_cores.cutlass.variant import Variant, edits
from kernelbook.launch import nvcc
from kernelbook.launch.device import t4_mode
from kernelbook.measure.checker import check, check_case
from kernelbook.spec.operation import Rung

pytestmark = pytest.mark.topic("tensor_cores")
SMALL_TILE = Variant(**SMALL.rungs[1].options)


@pytest.fixture
def example():
    try:
        return Wheel.installed().example()
    except Unsupported as error:
        pytest.skip(str(error))


@pytest.fixture
def recorded(monkeypatch):
    monkeypatch.setenv("KERNELBOOK_MODE", "recorded")


@pytest.mark.parametrize(
    ("changes", "new"),
    [
        ({"tile": (128, 256, 32)}, "Int<128>,Int<256>,Int<32>"),
        ({"cluster": (2, 1)}, "Int<2>,Int<1>"),
        ({"stages": 3}, "StageCount<3>"),
        ({"schedule": "pingpong"}, "Pingpong"),
    ],
)
def test_each_choice_changes_one_line_of_what_is_compiled(example, changes, new):
    assert edited(example, Variant()) == example
    before, after = (types_only(text).splitlines() for text in (example, edited(example, Variant(**changes))))
    (added,) = (line for line in after if line not in before)
    assert new in added


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("_128,_32", "_128,_64", "tile"),
        ("_4,_2", "_2,_1", "cluster"),
        ("AutoCarveout", "Auto", "stages"),
        ("KernelScheduleAuto", "KernelTma", "schedule"),
        ("using Gemm ", "using Product ", "Gemm type"),
    ],
)
def test_another_text_is_a_clear_error_even_for_the_unedited_variant(example, old, new, what):
    with pytest.raises(Unsupported, match=f"not as expected: .*{what} should be in one place, and is in 0"):
        types_only(edited(example.replace(old, new), Variant()))


def test_an_ambiguous_or_missing_example_is_a_clear_error(example, tmp_path, monkeypatch):
    with pytest.raises(Unsupported, match="is in 2"):
        edited(example * 2, Variant())
    with pytest.raises(Unsupported, match="has no example 48"):
        Wheel(tmp_path, "9.9").example()
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.from_name("absent"))
    with pytest.raises(Unsupported, match="pip install --no-deps nvidia-cutlass"):
        Wheel.installed()


def test_variants_and_wheels_do_not_share_a_place_in_the_cache(example, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBOOK_CACHE", str(tmp_path))
    flags = [tuple(building.flags(variant)) for variant in VARIANTS.values()]
    assert flags[0] == tuple(building.flags(Variant(tile=[128, 128, 32])))
    newer = replace(Wheel.installed(), version="9.9")
    monkeypatch.setattr(Wheel, "installed", lambda: newer)
    assert len({*flags, tuple(building.flags(Variant()))}) == len(VARIANTS) + 1


def test_the_book_holds_no_line_of_the_example(example):
    lines = {" ".join(line.split()) for line in example.splitlines()}
    lines = {line for line in lines if len(line) > 40 and sum(map(str.isalpha, line)) > 20}
    ours = [*building.WRAPPER.parent.glob("*.*"), *(paths.content() / "notebooks").glob("21_cutlass.*")]
    text = " ".join(" ".join(path.read_text().split()) for path in ours)
    assert len(lines) > 100 and not [line for line in lines if line in text]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"tile": (128, 128)}, "3 integers"),
        ({"tile": "128"}, "3 integers"),
        ({"cluster": (2.0, 1)}, "2 integers"),
        ({"cluster": (3, 1)}, "1, 2, 4 or 8"),
        ({"cluster": (4, 4)}, "1, 2, 4 or 8"),
        ({"tile": (128, 0, 32)}, "multiple of 64"),
        ({"tile": (64, 128, 32)}, "Try schedule='pingpong'"),
        ({"tile": (128, 48, 32)}, "multiple of 32"),
        ({"tile": (128, 256, 32), "schedule": "pingpong"}, "256 accumulators"),
        ({"tile": (128, 128, 128)}, "room for 1 of 128 KiB"),
        ({"stages": 8}, "room for 7 of 32 KiB"),
        ({"stages": 1}, "at least 2"),
        ({"stages": "4"}, "cannot have '4'"),
        ({"schedule": "ping-pong"}, "'cooperative' or 'pingpong'"),
    ],
)
def test_an_impossible_variant_is_refused(changes, said):
    with pytest.raises(Refused, match=said):
        Variant(**changes)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda a, b: (a, b.contiguous()), "column-major"),
        (lambda a, b: (a.half(), b), "float32"),
        (lambda a, b: (a, b[1:]), "takes A"),
        (lambda a, b: (a[:3], b), "multiples of 4"),
        (lambda a, b: (a.flatten()[1:33].view(4, 8), b), "addresses"),
    ],
)
def test_other_layouts_are_refused(spoil, said):
    with pytest.raises(Refused, match=said):
        gemm(*spoil(torch.ones(8, 8, device=DEVICE), torch.ones(8, 8, device=DEVICE).T))


def test_the_cpu_and_a_t4_are_told_why_and_compile_nothing(monkeypatch):
    monkeypatch.setattr(building, "flags", lambda _: pytest.fail("it began to compile"))
    for report in (
        kb.check(CUTLASS, rungs=list(VARIANTS), **where) for where in ({"cpu": True}, {"t4": True})
    ):
        assert all(found.outcome == "skipped" and "Hopper" in found.detail for found in report.verdicts)
    monkeypatch.setattr(building, "has_gpu", lambda: True)
    with t4_mode():
        t4 = building.device_of("cpu")
    monkeypatch.setattr(building, "device_of", lambda _: t4)
    with pytest.raises(Unsupported, match="is sm_75"):
        building.libraries([Variant()])


@pytest.mark.parametrize("k", [4, 288, 4096])
def test_the_tolerance_passes_tf32_and_fails_bf16(k):
    def outcome(narrowed):
        rung = Rung("narrowed", lambda a, b: narrowed(a) @ narrowed(b))
        return check_case(CUTLASS, rung, {"m": 256, "n": 256, "k": k}, "cpu").outcome

    assert outcome(lambda x: (x.view(torch.int32) + 0x1000 & -0x2000).view(torch.float32)) == "passed"
    assert outcome(lambda x: (x.view(torch.int32) & -0x2000).view(torch.float32)) == "passed"
    assert outcome(lambda x: x.bfloat16().float()) == "failed"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_triton_kernel_is_right(device):
    report = check(CUTLASS, [TRITON.within(CUTLASS.package)], device)
    if skipped := report.having("skipped"):
        pytest.skip(skipped[0].detail)
    assert len(report.having("passed")) == len(CUTLASS.cases), report


def test_edits_are_put_in_words():
    assert edits(VARIANTS["wide"], VARIANTS["two_stages"]) == [
        "The tile goes from 128 × 256 × 32 to 128 × 128 × 32.",
        "The number of stages goes from as many as fit to 2.",
    ]


def test_without_a_gpu_the_record_stands_in_only_for_what_was_recorded(recorded):
    run = chapter.recording("cutlass.edits")
    text = before_after(VARIANTS["wide"], before="pairs", case=CUTLASS.timed["1024"])
    assert f"{run['1024', 'pairs'].p50 / run['1024', 'wide'].p50:.2f}× the speed of before" in text
    assert "Not timed here" in text and run.provenance in text
    for text in (before_after(Variant(stages=5)), before_after(Variant(), case={"m": 8, "n": 8, "k": 8})):
        assert "no record" in text and "Prefetch distance, cycles" in text and "TFLOP/s" not in text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"variant": "wide"}, "Pass a Variant"),
        ({"before": "shiped"}, "Did you mean shipped"),
        ({"case": {"m": 8}}, "takes m, n, k"),
        ({"case": {"m": 8, "n": -8, "k": 8}}, "positive"),
    ],
)
def test_a_bad_trial_is_a_clear_error(arguments, said):
    with pytest.raises(KernelbookError, match=said):
        before_after(**{"variant": Variant()} | arguments)


def test_the_fork_has_a_patch_that_applies_and_is_never_overwritten(example, recorded, tmp_path):
    folder, variant = tmp_path / "my fork", Variant(stages=4, schedule="pingpong")
    text = before_after(variant, folder=folder)
    original = tmp_path / "examples" / NAME / f"{NAME}.cu"
    trying.write(original.parent, {original.name: example})
    subprocess.run(["git", "apply", folder / "change.patch"], cwd=tmp_path, check=True)
    assert original.read_text() == (folder / original.name).read_text() == edited(example, variant)
    with pytest.raises(Refused, match="already in use"):
        before_after(Variant(), folder=folder)
    assert (folder / "benchmark.txt").read_text() == f"{text}\n"


def test_the_exercises_tell_right_from_wrong(recorded):
    assert grading.grade_stages(stages_needed)
    assert not grading.grade_stages(lambda m, n, k, refill: stages_needed(m, n, k, refill + 1))
    assert not grading.grade_stages(lambda m, n, k, refill: 1 + kb.cdiv(1024 * refill, m * n * k))
    assert "Not attempted" in repr(grading.grade_stages(lambda *_: None))
    assert "fast enough:" in repr(grading.grade_small(SMALL_TILE))
    assert "not been graded" in repr(grading.grade_small(replace(SMALL_TILE, stages=4)))
    assert not grading.grade_small(VARIANTS["wide"]) and not grading.grade_small(None)


@pytest.mark.slow
def test_a_variant_compiles_to_the_kernel_that_was_asked_for(example):
    variant = SMALL_TILE
    try:
        path = nvcc.build(building.WRAPPER, "sm_90a", *building.flags(variant))
    except Unsupported as error:
        pytest.skip(str(error))
    library = ctypes.CDLL(str(path))
    building.confirm(library, variant)
    built = building.described(library)
    assert built["stages"] == variant.depth
    assert 0 < built["shared_bytes"] - variant.depth * variant.stage_bytes <= 1024
    with pytest.raises(Unsupported, match="no effect: the kernel's stages is 7, not 3"):
        building.confirm(library, replace(variant, stages=3))
