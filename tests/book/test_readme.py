"""The README's headline figures are the records'."""

from pathlib import Path

import pytest

from kernelbook.chapter import recording
from kernelbook.kernels.irregular.fft.measure import SQUARE
from kernelbook.records import gates

README = (Path(__file__).parents[2] / "README.md").read_text()


@pytest.mark.parametrize(
    ("row", "name", "cases"),
    [
        ("SGEMM", "sgemm.ladder", ["4096"]),
        ("bf16 GEMM", "hgemm.sizes", ["4096"]),
        ("Sum and scan", "reduce.sizes", ["2^24", "2^28"]),
        ("Sum and scan", "scan.sizes", ["2^24", "2^28"]),
        ("fp32 convolution", "conv.speed", ["conv1_b16", "conv2_b16"]),
        ("Radix sort", "sort.ladder", ["random"]),
        ("FFT", "fft.ladder", [SQUARE]),
        ("fp16 attention", "flash_attention.log", ["course"]),
        ("bf16 attention backward", "attention_backward.speed", ["GPT-2", "long"]),
    ],
)
def test_a_headline_is_as_recorded(row, name, cases):
    run = recording(name)
    (line,) = (
        line for line in README.splitlines() if line.startswith(f"| {row}") and "H" in line.split("|")[-2]
    )
    assert line.split("|")[-2].strip() in run.gpu.split()
    assert f"{min(map(run.versus, cases)):.2f}×" in line


def test_the_figures_from_gates_are_as_recorded():
    value = {score.gate.id: score.value for score in gates.book()}
    assert f"| {value['generate.compile']:.2f}× and {value['generate.first_token']:.2f}× |" in README
    assert f"in bf16 | torch.compile | {value['train.compile']:.2f}× |" in README
    for family in ("sgemm", "gemm", "attention", "conv", "rows", "collectives", "fft"):
        assert f"| {value[f'suite.{family}.mean']:.2f}× | {value[f'suite.{family}.worst']:.2f}× |" in README
