"""A module of PTX, and launches of its kernels."""

import ctypes
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kernelbook.base.errors import KernelbookError, PastLimit, Unsupported
from kernelbook.emulator import counts, faults, merging, native, ptx, watching
from kernelbook.emulator.decoding import decode
from kernelbook.emulator.faults import Dim3
from kernelbook.emulator.lowering import GLOBAL, LOCAL, SHARED
from kernelbook.emulator.memory import Buffer, Bytes, Globals, SharedLayout, aligned, joined

# Who places a block's barriers. Triton does so itself, and may load an element in several threads.
Language = Literal["cuda", "gluon", "triton"]


@dataclass(frozen=True)
class Gpu:
    """What decides how many blocks can wait for each other."""

    sms: int
    threads: int  # these are for one SM
    blocks: int
    shared_bytes: int


H100, T4 = Gpu(132, 2048, 32, 227 * 1024), Gpu(40, 1024, 16, 64 * 1024)


def budget() -> int:
    """The warp instructions that one block may execute."""
    given = os.environ.get("KERNELBOOK_CPU_BUDGET", "50000000")
    if not given.isdecimal() or not 0 < int(given) < 2**63:
        raise KernelbookError(
            f"KERNELBOOK_CPU_BUDGET is {given!r}; it must be a positive number of instructions."
        )
    return int(given)


class Module:
    """Modules that are given the same `variables` share their __device__ variables."""

    def __init__(self, text: str, variables: Globals | None = None, language: Language = "cuda") -> None:
        self.program = ptx.parse(text)
        self.variables, self.language = variables or Globals(), language
        self.gpu = H100 if self.program.capability >= 80 else T4
        self._entries: dict[str, Entry] = {}

    def entry(self, symbol: str, name: str = "") -> "Entry":
        """The kernel with that symbol, which messages call `name`."""
        if symbol not in self._entries:
            self._entries[symbol] = Entry(self, self.program.functions[symbol], name or symbol)
        return self._entries[symbol]


class Entry:
    """A kernel, decoded."""

    def __init__(self, module: Module, function: ptx.Function, name: str) -> None:
        self.module, self.function, self.name = module, function, name
        self.code = decode(module.program, function)
        self.shared = SharedLayout(self.code.variables.values())
        self.buffers: dict[str, Buffer] = {}
        addresses = self.shared.addresses | {
            symbol: module.variables.reach(module.program, variable, self.buffers)
            for symbol, variable in self.code.variables.items()
            if variable.space != "shared"
        }
        self.constants: dict[int, int] = {}  # those that are the same in every launch, by index
        for index, key in enumerate(self.code.constants):
            if isinstance(key, int) or key[0] == "address":
                self.constants[index] = (
                    key if isinstance(key, int) else addresses[key[1]] >> 32 * key[2] & 0xFFFFFFFF
                )

    @cached_property
    def counted_instructions(self) -> np.ndarray[Any, Any]:
        widths = merging.merged_widths(
            self.code.blocks, {-1 - index: value for index, value in self.constants.items()}
        )
        instructions = self.code.instructions.copy()
        instructions["fields"][:, 6] = [widths.get(step, step.amount) for step in self.code.steps]
        return instructions

    def launch(
        self,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        buffers: Sequence[Buffer],
        cluster: Dim3 | None = None,
    ) -> None:
        """Runs it under the current `watch`, on one string of bytes for each parameter. It may touch only `buffers`."""
        x, y, z = (*(cluster or self.function.directive("reqnctapercluster")), 1, 1, 1)[:3]
        self._check_limits(grid, block, (x, y, z), shared_bytes)
        _Run(self, grid, block, (x, y, z), shared_bytes, arguments, buffers).run()

    def _check_limits(self, grid: Dim3, block: Dim3, cluster: Dim3, shared_bytes: int) -> None:
        most, threads = self.function.directive("maxntid"), math.prod(block)
        if most and threads > math.prod(most):
            raise PastLimit(
                f"{self.name} can have at most {math.prod(most)} threads a block, because of its "
                f"__launch_bounds__, and was launched with {threads}."
            )
        for axis, size, limit in zip("xyz", grid, (2**31 - 1, 65535, 65535), strict=True):
            if size > limit:
                raise PastLimit(
                    f"{self.name}: the grid is {size} along {axis}, where CUDA allows at most {limit}."
                )
        if math.prod(cluster) > 16 or any(size % side for size, side in zip(grid, cluster, strict=True)):
            raise PastLimit(f"{self.name}: a grid of {grid} blocks cannot be cut into clusters of {cluster}.")
        if (total := self.shared.static_bytes + shared_bytes) > self.module.gpu.shared_bytes:
            raise Unsupported(
                f"{self.name} wants {total} bytes of shared memory a block; the GPU allows {self.module.gpu.shared_bytes}."
            )
        if self.shared.static_bytes > 48 * 1024:
            raise PastLimit(
                f"{self.name} has {self.shared.static_bytes} bytes of static shared memory, and CUDA allows 49152."
            )


@dataclass
class _Run:
    entry: Entry
    grid: Dim3
    block: Dim3
    cluster: Dim3
    shared_bytes: int
    arguments: Sequence[bytes]
    given: Sequence[Buffer]
    watch: watching.Watch = field(default_factory=watching.current)

    def __post_init__(self) -> None:
        self.offsets, end = {}, 0
        for parameter in self.entry.function.parameters:
            self.offsets[parameter.name] = -(-end // parameter.alignment) * parameter.alignment
            end = self.offsets[parameter.name] + parameter.size
        self.grid_barrier = -(-end // 16) * 16  # where cooperative groups keep theirs
        self.parameters = aligned(self.grid_barrier + 16)
        for parameter, data in zip(self.entry.function.parameters, self.arguments, strict=True):
            self.parameters[self.offsets[parameter.name] :][: parameter.size] = list(
                data.ljust(parameter.size, b"\0")[: parameter.size]
            )
        own = Buffer(self.parameters.ctypes.data, len(self.parameters), "the kernel's parameters")
        self.buffers = joined([*self.watch.named(), *self.given, *self.entry.buffers.values(), own])
        self.clusters = [size // side for size, side in zip(self.grid, self.cluster, strict=True)]

    def run(self) -> None:
        entry, watch, total = self.entry, self.watch, math.prod(self.clusters)
        chosen, least, effort = watch.plan(total)
        partial = least < total or watch.is_partial
        tallies = np.zeros((len(entry.code.steps), len(native.TALLY)), np.uint64) if watch.count else None
        arrays = {
            "code": entry.counted_instructions if watch.count else entry.code.instructions,
            "constants": np.array(
                [self._constant(*item) for item in enumerate(entry.code.constants)], np.uint32
            ),
            "buffers": self._buffer_table(tracks=watch.races and not partial),
            "shared_state": (shared_state := entry.shared.initial_state(self.shared_bytes)),
            "chosen": chosen,
            "tallies": tallies,
        }
        settings = native.Settings(
            **{name: None if array is None else array.ctypes.data for name, array in arrays.items()},
            **{name: getattr(self, name) for name in ("grid", "block", "cluster")},
            constant_count=len(entry.code.constants),
            register_count=entry.code.register_count,
            buffer_count=len(self.buffers),
            shared_size=len(shared_state),
            local_size=entry.code.local_bytes,
            clusters=total if chosen is None else len(chosen),
            least=least,
            effort=effort,
            capacity=self._capacity(),
            sms=entry.module.gpu.sms,
            budget=watch.budget or budget(),
            gives_up=partial or bool(watch.budget),
            reverse=watch.reverse,
            watched_warp=watch.warp,
            checks_races=watch.races,
            checks_shared=watch.races and entry.module.language != "triton",
            checks_within_block=entry.module.language == "cuda",
        )
        core, outcome = native.core(), native.Outcome()
        handle = core.kb_begin(ctypes.byref(settings))
        try:
            while core.kb_continue(handle, ctypes.byref(outcome)):
                pass
            sys.stdout.write(outcome.printed.decode(errors="replace"))
            fault = self._explained(outcome.fault) if outcome.fault.cause else None
            accesses = [self._access(outcome.samples[index]) for index in range(outcome.sample_count)]
        finally:
            core.kb_end(handle)
        if fault and not (partial and isinstance(fault, faults.Hang)):
            raise fault
        lines = {} if tallies is None else counts.by_line(entry.code.steps, tallies)
        whole = sum(lines.values(), counts.Counts(instructions=0 if watch.count else outcome.executed))
        sizes = (
            entry.shared.static_bytes + self.shared_bytes,
            math.prod(self.grid),
            max(least, outcome.admitted) * math.prod(self.cluster),
        )
        watch.launches.append(
            counts.Launch(
                entry.name,
                self.grid,
                self.block,
                *sizes,
                not (fault or outcome.abandoned),
                whole,
                lines,
                accesses,
                frozenset(() if tallies is None else counts.executed(entry.code.steps, tallies)),
                sum(buffer.size for buffer in joined(self.given)),
            )
        )

    def _constant(self, index: int, key: Any) -> int:
        if index in self.entry.constants:
            return self.entry.constants[index]
        kind, name, word = key
        if kind == "parameter":
            name, displacement, size, signed = name
            value = int.from_bytes(
                self.parameters[self.offsets[name] + displacement :][:size], "little", signed=signed
            )
        elif kind == "parameter address":
            value = self.parameters.ctypes.data + self.offsets[name]
        elif name[-2] == ".":
            sides = {
                "%ntid": self.block,
                "%nctaid": self.grid,
                "%cluster_nctaid": self.cluster,
                "%nclusterid": self.clusters,
            }
            value = sides[name[:-2]]["xyz".index(name[-1])]
        else:
            value = {
                "%cluster_nctarank": math.prod(self.cluster),
                "%is_explicit_cluster": math.prod(self.cluster) > 1,
                "%envreg1": self.parameters.ctypes.data + self.grid_barrier >> 32,
                "%envreg2": self.parameters.ctypes.data + self.grid_barrier,
                "%nsmid": self.entry.module.gpu.sms,
                "%nwarpid": self.entry.module.gpu.threads // 32,
                "%dynamic_smem_size": self.shared_bytes,
            }[name]
        return value >> 32 * word & 0xFFFFFFFF

    def _buffer_table(self, tracks: bool) -> Bytes:
        table = np.array([(buffer.start, buffer.size, 0) for buffer in self.buffers], np.uint64)
        for tracked, state in self.watch.tracked() if tracks else ():
            for row, buffer in zip(table, self.buffers, strict=True):
                if tracked.holds(buffer):
                    row[2] = state.ctypes.data + buffer.start - tracked.start
                elif buffer.start < tracked.end and tracked.start < buffer.end:
                    state[:] = 1  # this launch's writes to it cannot be followed
        return table

    def _capacity(self) -> int:
        gpu, threads = self.entry.module.gpu, -(-math.prod(self.block) // 32) * 32
        shared = self.entry.shared.static_bytes + self.shared_bytes
        return (
            gpu.sms
            * min(gpu.blocks, gpu.threads // threads, gpu.shared_bytes // max(shared, 1))
            // math.prod(self.cluster)
        )

    # ---- Reports

    def _thread(self, party: native.Party) -> faults.Thread:
        def coordinates(index: int, sides: Sequence[int]) -> Dim3:
            return index % sides[0], index // sides[0] % sides[1], index // sides[0] // sides[1]

        rank, warp = divmod(party.warp, -(-math.prod(self.block) // 32))
        pairs = zip(
            coordinates(party.cluster, self.clusters),
            self.cluster,
            coordinates(rank, self.cluster),
            strict=True,
        )
        x, y, z = (cluster * side + within for cluster, side, within in pairs)
        return faults.Thread((x, y, z), coordinates(32 * warp + party.lane, self.block))

    def _memory(self, space: int, region: int, offset: int) -> tuple[str, int, int]:
        """A name, an offset within what it names, and that thing's size."""
        if space == SHARED:
            variable = self.entry.shared.nearest(offset, self.shared_bytes)
            return variable.title, offset - variable.address, variable.size
        if space == LOCAL:
            return "the thread's local arrays", offset, self.entry.code.local_bytes
        return self.buffers[region].name, offset, self.buffers[region].size

    def _explained(self, fault: native.Fault) -> KernelbookError:
        parties = [party for party in (fault.first, fault.second) if party.pc >= 0]
        threads = tuple(map(self._thread, parties))
        sites = [self.entry.code.steps[party.pc].site for party in parties]
        name, offset, size = self._memory(fault.space, fault.region, fault.offset)
        words = {
            **dict(zip(("who", "other"), threads, strict=False)),
            **dict(zip(("where", "there"), map(faults.place, sites), strict=False)),
            "memory": f"byte {offset} of {name}",
            "access": "write" if fault.first.writes else "read",
            "does": "writes" if fault.first.writes else "reads",
            "did": "wrote" if fault.second.writes else "read",
            "doing": "writing" if fault.second.writes else "reading",
            "elsewhere": f", while {threads[1]} is at {faults.place(sites[1])}" if len(threads) > 1 else "",
            "advice": "Is an atomic missing?"
            if fault.first.writes and sites[0] == sites[-1]
            else "Is a barrier missing?",
        }
        if fault.space == GLOBAL and threads[0].block != threads[-1].block:
            words["advice"] = (
                "Blocks run in any order: use an atomic, or a second launch. "
                "A flag orders them only with a __threadfence() on each side."
            )
        kind, template = faults.CAUSES[fault.cause.decode()]
        numbers = {
            "size": size,
            "offset": fault.offset,
            "bytes": fault.bytes,
            "value": fault.value,
            "budget": budget(),
        }
        message = f"{self.entry.name}: " + template.format(
            **words, **numbers, text=fault.text.decode(errors="replace")
        )
        if not issubclass(kind, faults.Fault):
            return kind(message)
        return kind(message, self.entry.name, tuple(site[0] for site in sites), threads)

    def _access(self, sample: native.Sample) -> counts.Access:
        steps, lanes = self.entry.code.steps, [lane for lane in range(32) if sample.lanes >> lane & 1]
        offsets = {lane: sample.offsets[lane] for lane in lanes}
        name = self._memory(sample.space, sample.region, offsets[lanes[0]])[0]
        if sample.space == SHARED:
            variable = self.entry.shared.nearest(offsets[lanes[0]], self.shared_bytes)
            offsets = {lane: offset - variable.address + variable.offset for lane, offset in offsets.items()}
        step, opcode = (
            steps[sample.pc],
            next(steps[pc].opcode for pc in range(sample.pc, -1, -1) if steps[pc].opcode),
        )
        space = "shared" if sample.space == SHARED else "global"
        return counts.Access(
            step.site[0],
            opcode,
            space,
            step.counts_as,
            sample.bytes,
            name,
            tuple(map(offsets.get, range(32))),
            sample.cost,
        )
