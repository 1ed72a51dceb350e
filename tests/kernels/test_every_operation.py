"""What must hold for every operation under kernels/. On a GPU the rungs run there, and otherwise on the CPU."""

import pytest
import torch
from helpers import DEVICE

import kernelbook as kb
from kernelbook.launch import nvrtc
from kernelbook.launch.source import Source
from kernelbook.measure import oracle
from kernelbook.measure.checker import check_case
from kernelbook.measure.inputs import inputs_for
from kernelbook.records.fingerprint import files_of
from kernelbook.spec import catalog
from kernelbook.spec.operation import Rung

ARCHITECTURES = {"sm_75": 75, "sm_80": 80, "sm_90a": 90}


def topics(part, folder, *_):
    return [pytest.mark.topic(part), pytest.mark.topic(f"{part}/{folder}")]


def case(operation, *values, name=""):
    marks = topics(*operation.package.split(".")[2:])
    return pytest.param(operation, *values, id=f"{operation.name}{name and '-'}{name}", marks=marks)


OPERATIONS = [case(operation) for operation in catalog.operations().values()]
RUNGS = [
    case(found, rung.name, name=rung.name) for found in catalog.operations().values() for rung in found.ladder
]
SOURCES = [
    pytest.param(path, id=path.name, marks=topics(*path.relative_to(catalog.root()).parts))
    for path in sorted(catalog.root().rglob("*.cu"))
    if not Source.read(path).has_host_code
]


def assert_passes(report):
    assert not report.having("failed") + report.having("refused"), report
    if skipped := report.having("skipped"):
        assert not any("emulator lacks" in verdict.detail for verdict in skipped), report
        pytest.skip(f"{len(report.having('passed'))} cases passed; for the others: {skipped[0].detail}")
    assert report


@pytest.mark.parametrize(("operation", "rung"), RUNGS)
def test_rung_is_right_on_every_small_case(operation, rung):
    assert_passes(kb.check(operation, rungs=[rung]))


@pytest.mark.gpu
@pytest.mark.parametrize(("operation", "rung"), RUNGS)
def test_rung_is_right_in_t4_mode(operation, rung):
    assert_passes(kb.check(operation, rungs=[rung], t4=True))


@pytest.mark.gpu
@pytest.mark.parametrize(("operation", "rung"), RUNGS)
def test_rung_is_right_on_the_timed_cases(operation, rung):
    """These have more blocks than the GPU holds at once."""
    from kernelbook.measure.inputs import fit, free_bytes

    for timed in operation.timed.values():
        verdict = check_case(operation, operation.rung(rung), fit(operation, timed, free_bytes()), "cuda")
        if verdict.outcome == "skipped":
            pytest.skip(verdict.detail)
        assert verdict.outcome == "passed", verdict


def nudged(answer):
    flat = answer.flatten().clone()
    middle = len(flat) // 2
    if answer.is_floating_point():
        flat[middle] += 0.1 * (flat[middle].abs() + flat[flat.isfinite()].square().mean().sqrt())
    else:
        flat[middle] ^= 1
    return flat.view(answer.shape)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    "spoil",
    [torch.zeros_like, lambda x: torch.full_like(x, x.flatten()[0].item()), nudged],
    ids=["zeros", "constant", "one"],
)
def test_spoilt_answers_fail(operation, spoil):
    def spoilt(*inputs):
        first, *others = oracle.as_outputs(operation.oracle(*oracle.widened(inputs)))
        return spoil(first) if first.numel() > 1 else first + 1, *others

    for canonical in operation.canonical:
        verdict = check_case(operation, Rung("spoilt", spoilt), canonical, DEVICE)
        assert "elements are wrong" in verdict.detail, verdict


@pytest.mark.parametrize("operation", OPERATIONS)
def test_inputs_are_seeded(operation):
    first, again, other = (
        inputs_for(operation, operation.canonical[0], "cpu", seed)[0] for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.slow
@pytest.mark.parametrize("path", SOURCES)
def test_source_compiles_for_each_architecture_that_it_runs_on(path):
    source = Source.read(path)
    instances = source.instances()
    assert instances, "a template needs an `// Example: name<...>` line"
    built = [
        nvrtc.build(source, instance, arch).resources
        for arch, capability in ARCHITECTURES.items()
        if source.runs_on(capability)
        for instance in instances
    ]
    assert built and all(resources.registers > 0 for resources in built)


def test_every_kernel_file_is_in_some_fingerprint():
    covered = {path for found in catalog.measurements().values() for path in files_of(found)}
    kernels = {path for path in catalog.root().rglob("*.cu*") if "solutions" not in path.parts}
    assert kernels <= covered
