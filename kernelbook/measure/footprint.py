"""What a measurement would run on a GPU, found without one: machine code, launches, inputs and oracle.

As a program, it reads {name: the record's GPU} on standard input, and writes their footprints to a file.
"""

import functools
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from kernelbook.base.errors import CompileError
from kernelbook.base.files import digest
from kernelbook.launch import device, nvrtc
from kernelbook.launch.source import Source
from kernelbook.measure import dry_run
from kernelbook.measure.dry_run import Instance
from kernelbook.measure.used_code import used_code
from kernelbook.records.fingerprint import fingerprint, programs, setting, source_hash
from kernelbook.records.program import Program
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison, Experiment, GpuCheck, Measurement
from kernelbook.spec.operation import Rung

_HOPPER = device.CPU  # as it is before any dry run stands another GPU in its place
_PARAMETER_BANK = 0x0A  # this attribute of a kernel holds an index into the table of names
_SIZED = 4  # an attribute in this format has a payload


def _attributes(info: bytes) -> Iterator[bytes]:
    """Launch bounds, cluster shape, parameter sizes and the like."""
    while info:
        size = 4 + (int.from_bytes(info[2:4], "little") if info[0] == _SIZED else 0)
        if info[1] != _PARAMETER_BANK:
            yield info[:size]
        info = info[size:]


def _initial_values(ptx: str) -> list[str]:
    """Of the variables that the code uses. Every constexpr in every header is a variable too."""
    declared = re.findall(r"(?m)^[.\w ]*\.(?:global|const) [.\w ]* ([\w$]+)(?:\[\d+\])? = (.*);", ptx)
    return [value for name, value in declared if re.search(rf"[\[ ]{re.escape(name)}[\];+]", ptx)]


@functools.cache
def machine_code(instance: Instance) -> str:
    """A hash of a kernel's instructions, resources and constants, which hold no names or line numbers."""
    arch = "sm_90a" if instance.capability == 90 else f"sm_{instance.capability}"
    binary = nvrtc.build(Source.read(instance.path), instance.expression, arch)
    with binary.path.open("rb") as file:
        sections = {section.name: section for section in ELFFile(file).iter_sections()}
        return digest(
            sections[f".text.{binary.symbol}"].data(),
            str(binary.resources),
            *_attributes(sections[f".nv.info.{binary.symbol}"].data()),
            *_initial_values(binary.path.with_suffix(".ptx").read_text()),
        )


def _device_hash(
    launched: set[Instance] | None, gpus: list[device.Device], path: Path, kernel: str | None
) -> str:
    """Of machine code. A template's is known only from a dry run, and that of a file with host code not at all."""
    source = Source.read(path)
    if source.has_host_code or path.suffix != ".cu":
        return source_hash(path, kernel)
    name = (kernel or "").partition("<")[0]
    names = [name] if kernel else list(source.kernels)
    if launched is None:
        known = [found for found in source.instances() if found.partition("<")[0] in names]
        known = [kernel] if kernel and kernel != name else known
        able = [gpu.capability for gpu in gpus if source.runs_on(gpu.capability)]
        code = [machine_code(Instance(path, found, capability)) for found in known for capability in able]
        if known == [kernel] or set(names) <= set(known):
            return digest(*code)
        return digest(
            kernel or "", source.needs, *used_code(source), *code
        )  # its examples must compile alike
    used = (found for found in launched if found.path == path and found.expression.partition("<")[0] in names)
    return digest(*sorted(found.expression.partition("<")[2] + machine_code(found) for found in used))


def _of_rung(measurement: Comparison | GpuCheck, rung: Rung, gpus: list[device.Device]) -> dict[str, Any]:
    operation = measurement.operation
    cases = measurement.timed.values() if isinstance(measurement, Comparison) else operation.cases
    found: dict[str, Any] = {}
    launched = None
    try:
        events = [
            event for gpu in gpus for case in cases for event in dry_run.calls(operation, rung, case, gpu)
        ]
    except CompileError:
        raise
    except Exception as error:
        found["no dry run"] = f"{type(error).__name__}: {error}".splitlines()[0][:160]
    else:
        launched = {what for what, _ in events if isinstance(what, Instance)}
        found["launches"] = digest(
            *(f"{'' if what in launched else what} {values}" for what, values in events)
        )
        found["machine code"] = digest(*(machine_code(what) for what, _ in events if what in launched))
    program = Program(rung.function, functools.partial(_device_hash, launched, gpus), rung.options)
    if all(instance.path in program.files for instance in launched or ()):
        found["program"] = digest(program.hash, json.dumps(rung.options, sort_keys=True))
    return found


def footprint(measurement: Measurement, gpu: dict[str, Any] | None) -> dict[str, Any]:
    recorded = replace(_HOPPER, **{name: gpu[name] for name in ("capability", "sms") if gpu})
    gpus = [recorded]
    if isinstance(measurement, GpuCheck):
        gpus.append(replace(recorded, capability=75, shared_bytes=64 * 1024, as_t4=True))
    if isinstance(measurement, Experiment):
        found = programs(measurement, functools.partial(_device_hash, None, gpus))
        code = {name: {"program": program.hash} for name, program in found.items()}
    else:
        code = {rung.name: _of_rung(measurement, rung, gpus) for rung in measurement.ladder}
    return {"fingerprint": fingerprint(measurement), "setting": setting(measurement), "code": code}


def main(out: Path) -> None:
    dry_run.intercept()
    declared, found = catalog.measurements(), {}
    for name, gpu in json.load(sys.stdin).items():
        try:
            if name in declared:
                found[name] = footprint(declared[name], gpu)
        except CompileError as error:
            found[name] = {"error": str(error)}
    out.write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
