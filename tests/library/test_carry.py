"""Staleness follows what ran, and `record --carry` shows without a GPU that a change left it alone."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from kernelbook.base import paths

OP = """
from kernelbook.spec.measurement import Comparison, Experiment
from kernelbook.spec.operation import Operation, Rung

def inputs(make, n):
    return (make.normal(n),)

OP = Operation(
    name="NAME", package=__package__, inputs=inputs, oracle=lambda x: 2 * x, canonical=[{"n": 64}],
    flops=lambda n: n, least_bytes=lambda n: 8 * n, timed={"large": {"n": 2**26}},
    rungs=[Rung("cuda", "launch:in_cuda"), Rung("triton", "launch:in_triton")],
)
TIMED = Comparison("NAME.timed", OP, ["large"])
SWEEP = Experiment("NAME.sweep", f"{__package__}.launch:in_cuda")
"""
LAUNCH = """
from pathlib import Path
import torch, triton
import triton.language as tl
from kernelbook.base.errors import Refused
from kernelbook.launch import Kernel, cdiv

TWICE = Kernel(Path(__file__).with_name("twice.cu"))

def in_cuda(x):
    result = torch.empty_like(x)
    if x.data_ptr() == x.new_empty(1).data_ptr():
        raise Refused("Two tensors overlap.")
    TWICE.of(256)[cdiv(len(x), 256), 256](x, result, len(x))
    return result

@triton.jit
def doubled(x, out, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, 2 * tl.load(x + i, i < n), i < n)

def in_triton(x):
    out = torch.empty_like(x)
    doubled[(cdiv(len(x), 128),)](x, out, len(x), num_warps=4)
    return out
"""
CUDA = """// Needs: sm_90a
// Example: twice<32>
#include "factor.cuh"
template <int THREADS> __global__ void twice(const float* x, float* out, int n) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) out[i] = scaled(x[i]);
}
"""
HEADER = """constexpr int UNUSED = 1;
__device__ float table[2] = {7, 9};
__device__ inline float scaled(float value) { return 2.5f * value + table[value > 0]; }
"""
FILES = {"op.py": OP, "launch.py": LAUNCH, "twice.cu": CUDA, "factor.cuh": HEADER}

# What is replaced in every file and file name, and the outcome: fresh, carried, or the reason for refusing.
CHANGES = {
    "python_names": ("result", "doubled_values", "fresh"),
    "file_name": ("twice.cu", "01_twice.cu", "fresh"),
    "cuda_layout": ("  if (i < n) ", "  // a comment\n  if (i<n)\n    ", "fresh"),
    "header_parameter": ("value", "operand", "carried"),
    "kernel_name": ("twice", "times_two", "carried"),
    "unused_function": ("constexpr int", "__device__ inline void spare_part() {}\nconstexpr int", "carried"),
    "unused_and_broken": (
        "constexpr int",
        "__device__ inline void spare_part() { ? }\nconstexpr int",
        "compile",
    ),
    "same_grid": ("cdiv(len(x), 256)", "(x.numel() + 255) // 256", "carried"),
    "table": ("{7, 9}", "{7, 8}", "the machine code of cuda changed"),
    "constant": ("2.5f", "3.5f", "the machine code of cuda changed"),
    "template_argument": ("of(256)", "of(128)", "the machine code of cuda changed"),
    "launch_bounds": ("void twice", "void __launch_bounds__(256) twice", "the machine code of cuda changed"),
    "grid": ("cdiv(len(x), 256)", "cdiv(len(x), 128)", "the launches of cuda changed"),
    "swapped_arguments": ("(x, result,", "(result, x,", "the launches of cuda changed"),
    "zeroing": ("result = torch.empty_like", "result = torch.zeros_like", "the launches of cuda changed"),
    "reads_data": ("return result", "return result if x[0].item() else x", "it has no dry run"),
    "triton_constant": ("2 * tl.load", "3 * tl.load", "the launches of triton changed"),
    "triton_warps": ("num_warps=4", "num_warps=8", "the launches of triton changed"),
    "oracle": ("lambda x: 2 * x", "lambda x: 3 * x", "the oracle changed"),
    "inputs": ("make.normal", "make.uniform", "the inputs changed"),
    "case": ("2**26", "2**25", "the cases changed"),
}
SWEEPS = {  # an experiment has no dry run to name a template's arguments
    "unused_function": "",
    "unused_and_broken": "does not compile",
    "constant": "the code of the experiment changed",
    "header_parameter": "the code of the experiment changed",
}
STAMP = """
import json, sys
from kernelbook.records import fingerprint, format, store
from kernelbook.spec import catalog
for name in sys.argv[1:]:
    record = format.header(name, "comparison", fingerprint.fingerprint(catalog.measurement(name)))
    record |= {"versions": {}, "cases": {}, "gpu": {"name": "A GPU", "capability": 90, "sms": 132}}
    store.Store.book().save(record, {})
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """A small book with one operation for each change: committed, recorded, changed and then carried."""
    book = tmp_path_factory.mktemp("book")
    shutil.copytree(paths.LIBRARY, book / "kernelbook", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "_toc.yml",
        "book/a",
        "notebooks/a",
        "accelerator/measure.py",
        "accelerator/measurements.py",
        "kernels/part/__init__.py",
    ):
        (book / name).parent.mkdir(parents=True, exist_ok=True)
        (book / name).touch()
    for name in ("kernels", "accelerator", "exercises"):
        (book / name).mkdir(exist_ok=True)
        (book / name / "__init__.py").touch()

    def write(changed):
        for name, (old, new, _) in CHANGES.items():
            shutil.rmtree(folder := book / "kernels/part" / name, ignore_errors=True)
            folder.mkdir()
            assert any(old in text for text in FILES.values())
            for pair in FILES.items():
                file, text = (part.replace(old, new) if changed else part for part in pair)
                (folder / file).write_text(text.replace("NAME", name))

    def run(*words):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.run(words, cwd=book, capture_output=True, text=True, env=environment)

    def stale():
        listed = run(sys.executable, "-m", "kernelbook", "status").stdout.splitlines()
        return {line.split()[1] for line in listed if line.startswith("stale")}

    write(changed=False)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-m", "A"],
    ):
        assert run("git", *words).returncode == 0
    for name in ("kernels", "accelerator", "exercises"):
        (book / "kernelbook" / name).symlink_to(book / name)
    names = ["header_parameter.check", *(f"{name}.timed" for name in CHANGES)]  # a check also tries a T4
    names += [f"{name}.sweep" for name in SWEEPS]
    assert not run(sys.executable, "-c", STAMP, *names).stderr
    write(changed=True)
    records = {path: json.loads(path.read_text()) for path in book.glob("results/*/*.json")}
    before = stale()
    done = run(sys.executable, "-m", "kernelbook", "record", "--carry", "HEAD", *names)
    for path, record in records.items():
        assert json.loads(path.read_text()) | {"fingerprint": ""} == record | {"fingerprint": ""}
    return before, done, stale()


def reason(done, name):
    return next(line for line in done.stderr.splitlines() if line.startswith(name))


@pytest.mark.xdist_group("carry")
@pytest.mark.parametrize("name", CHANGES)
def test_a_record_is_carried_only_if_the_same_thing_would_run(outcome, name):
    stale_before, done, stale_after = outcome
    expected = CHANGES[name][2]
    name = f"{name}.timed"
    assert (name in stale_before) == (expected != "fresh")
    assert (name in stale_after) == (expected not in ("fresh", "carried")), done.stderr
    if name in stale_after:
        assert done.returncode == 1
        assert expected in reason(done, name)


@pytest.mark.xdist_group("carry")
@pytest.mark.parametrize(("change", "expected"), SWEEPS.items())
def test_an_experiment_is_carried_only_if_the_code_that_it_uses_is_the_same(outcome, change, expected):
    stale_before, done, stale_after = outcome
    name = f"{change}.sweep"
    assert name in stale_before
    assert (name in stale_after) == bool(expected), done.stderr
    assert not expected or expected in reason(done, name)


@pytest.mark.xdist_group("carry")
def test_a_check_is_carried(outcome):
    stale_before, _, stale_after = outcome
    assert "header_parameter.check" in stale_before - stale_after
