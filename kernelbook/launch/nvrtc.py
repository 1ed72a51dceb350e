"""Compiles a .cu file with NVRTC, which needs no GPU, and caches the result."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelbook.base import paths
from kernelbook.base.errors import CompileError, Unsupported
from kernelbook.base.files import digest, write_atomically
from kernelbook.base.machine import toolkit_folders
from kernelbook.launch import dialect, signature
from kernelbook.launch.source import Source

INSTALL = "Install the project's `cuda12` or `cuda13` extra (or `cpu`, with no GPU); see `kernelbook doctor`."
# Line numbers let Nsight, compute-sanitizer and the emulator point into the source.
_OPTIONS = ("-std=c++17", "-lineinfo", "--ptxas-options=-v", "-default-device")
_CONSTANT = re.compile(r"[^<]*\b(constexpr\b|const\b[^*]*$)")  # a pointer to const can itself be changed
_sizes: dict[tuple[str, str], int] = {}


@dataclass(frozen=True)
class Resources:
    """What ptxas gave a kernel: registers a thread, static shared bytes a block, spilled bytes a thread."""

    registers: int
    shared_bytes: int
    spill_bytes: int


@dataclass(frozen=True)
class Binary:
    path: Path  # a cubin, or PTX for a compute_ architecture
    symbol: str
    codes: list[int]
    resources: Resources | None  # PTX has none until the driver assembles it
    variables: tuple[str, ...] = ()  # the symbols of the module's __device__ variables
    cooperative: bool = False  # whether the kernel synchronizes its whole grid

    @property
    def ptx(self) -> str:
        return self.path.with_suffix(".ptx").read_text("utf-8")


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise Unsupported(f"NVRTC is not available ({error}). {INSTALL}") from None
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


@functools.cache
def include_folders() -> list[Path]:
    """CUDA's headers, from NVIDIA's wheels or else the toolkit."""
    folders = []
    try:
        from cuda.pathfinder import find_nvidia_header_directory
    except ImportError:
        pass
    else:
        folders = [find_nvidia_header_directory(name) for name in ("cudart", "nvcc", "cccl")]
    folders += [toolkit / "include" / part for toolkit in toolkit_folders() for part in ("", "cccl")]
    return list(dict.fromkeys(Path(folder) for folder in folders if folder and Path(folder).is_dir()))


def build(source: Source, expression: str | None, arch: str) -> Binary:
    """Compile one kernel, named as in C++ ("tiled<32, true>"); with None, only check the file."""
    return build_together(source, [expression] if expression else [], arch)[expression or ""]


def build_together(source: Source, expressions: Sequence[str], arch: str) -> dict[str, Binary]:
    """Several kernels of a file, in one module."""
    key = digest(source.digest, *expressions, arch, _recipe())
    path = paths.cache("nvrtc") / f"{key}.{'ptx' if arch.startswith('compute') else 'cubin'}"
    facts, ptx_path = path.with_suffix(".json"), path.with_suffix(".ptx")
    if not (facts.exists() and path.exists() and ptx_path.exists()):
        kernels = [
            name if "<" in name or source.template_parameters(name) is None else f"{name}<>"
            for name in expressions
        ]
        names = [*kernels, *(f"&kb::signature<decltype(kb::describe(&{name}))>" for name in kernels)]
        ptx, cubin, lowered, log = _compile(source, signature.HEADER.read_text(), names, arch)
        write_atomically(ptx_path, ptx)
        if cubin:
            write_atomically(path, cubin)
        waiting = [symbol for symbol in lowered[: len(kernels)] if _synchronizes_grid(ptx, symbol)]
        write_atomically(facts, json.dumps([lowered, log, _variables(ptx, source), waiting]))
    lowered, log, variables, waiting = json.loads(facts.read_text())
    return {
        name: Binary(
            path,
            symbol,
            [int(code) for code in re.findall(r"Li(\d+)E", described)],
            _resources(log, symbol),
            tuple(variables),
            symbol in waiting,
        )
        for name, symbol, described in zip(expressions, lowered, lowered[len(expressions) :], strict=False)
    } or {"": Binary(path, "", [], None)}


@functools.cache
def _recipe() -> str:
    """All that a compile depends on besides the source."""
    ours = (signature.HEADER, Path(dialect.__file__), Path(__file__))
    return digest(*(path.read_bytes() for path in ours), str(version()))


def _variables(ptx: str, source: Source) -> list[str]:
    """The symbols of the file's own __device__ variables. Constants are in the PTX too, but need no sharing."""
    code = re.sub(r"\b(__align__|alignas)\s*\(\w+\)|\[[^\]]*\]|=[^,;]*", " ", source.code)
    declarations = re.findall(r"\b(?:__device__|__managed__|static)\b[^;(){}]*[;{]", code)
    changing = [found for found in declarations if not _CONSTANT.match(found)]
    names = set(re.findall(r"(\w+)\s*[,;{]", " ".join(changing)))
    symbols = re.findall(r"(?m)^(?:\.visible |\.weak )?\.global [^=;\[]*?([\w$]+) ?[=;\[]", ptx)
    return [
        found for found in symbols if found in names or any(f"{len(name)}{name}" in found for name in names)
    ]


def _synchronizes_grid(ptx: str, symbol: str) -> bool:
    """A grid's barrier lives at an address that a cooperative launch puts in %envreg1 and %envreg2."""
    bodies = re.split(r"(?m)^(?=(?:\.visible |\.weak )?\.(?:entry|func)\b)", ptx)
    return any("%envreg2;" in body for body in bodies if f".entry {symbol}(" in body or ".entry " not in body)


def sizeof(source: Source, type_name: str) -> int:
    """The size comes back as a template argument in a mangled name."""
    if (source.digest, type_name) not in _sizes:
        saved = paths.cache("nvrtc") / f"{digest(source.digest, type_name, _recipe())}.size"
        if not saved.exists():
            probe, arch = "template <int> __global__ void kb_size() {}", source.needs.replace("sm", "compute")
            _, _, (lowered,), _ = _compile(source, probe, [f"kb_size<sizeof({type_name})>"], arch)
            write_atomically(saved, re.findall(r"Li(\d+)E", lowered)[0])
        _sizes[source.digest, type_name] = int(saved.read_text())
    return _sizes[source.digest, type_name]


def _compile(source: Source, preface: str, names: list[str], arch: str) -> tuple[str, bytes, list[str], str]:
    """The PTX, the cubin if `arch` is a real one, the names as mangled, and the log.

    `preface` comes first, out of reach of the file's macros.
    """
    nvrtc = _library()
    text, headers = dialect.for_nvrtc(source)
    options = [f"-arch={arch}", *_OPTIONS, *(f"-I{folder}" for folder in include_folders())]
    _, program = nvrtc.nvrtcCreateProgram(
        f"{preface}\n{text}".encode(),
        bytes(source.path),
        len(headers),
        [*map(str.encode, headers.values())],
        [*map(str.encode, headers)],
    )

    def fetch(what: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != 0:
            raise CompileError(
                f"{source.path.name} does not compile for {arch}:\n{log.strip()}{_hint(source)}"
            )
        lowered = [nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() for name in names]
        ptx = fetch("PTX").rstrip(b"\0").decode(errors="replace")
        return ptx, b"" if arch.startswith("compute") else fetch("CUBIN"), lowered, log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _hint(source: Source) -> str:
    if "#include" in source.code and not any(
        (folder / "cuda_fp16.h").exists() for folder in include_folders()
    ):
        return f"\nNVRTC has none of CUDA's headers. {INSTALL}"
    return ""


def _resources(log: str, symbol: str) -> Resources | None:
    report = re.search(rf"entry function '{re.escape(symbol)}'.*?Used (\d+) registers[^\n]*", log, re.DOTALL)
    if not report:
        return None
    shared, spills = (re.search(rf"(\d+) bytes {what}", report[0]) for what in ("smem", "spill stores"))
    return Resources(int(report[1]), int(shared[1]) if shared else 0, int(spills[1]) if spills else 0)
