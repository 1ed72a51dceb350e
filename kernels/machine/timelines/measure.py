"""The traces of the chapter on timelines."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelbook.base.errors import KernelbookError, Unsupported
from kernelbook.launch import Kernel, cdiv
from kernelbook.spec.measurement import Experiment

if TYPE_CHECKING:
    from torch import Tensor

TRACES = Experiment(
    "timelines.traces",
    f"{__package__}.measure:traces",
    {"n": 2**24, "steps": 2048, "chunks": 8, "launches": 12},
)


ITERATE = Kernel(Path(__file__).with_name("iterate.cu"))
KINDS = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "cuda_runtime": "call",
    "cuda_driver": "call",
    "user_annotation": "range",
}


# region: round-trip
def round_trip(source: Tensor, buffer: Tensor, result: Tensor, steps: int) -> None:
    buffer.copy_(source, non_blocking=True)
    ITERATE[cdiv(len(buffer), 256), 256](buffer, len(buffer), steps)
    result.copy_(buffer, non_blocking=True)


# endregion: round-trip


# region: overlapped
def overlapped(source: Tensor, buffer: Tensor, result: Tensor, steps: int, streams: list[Any]) -> None:
    import torch

    chunks = zip(*(whole.chunk(len(streams)) for whole in (source, buffer, result)), strict=True)
    for stream, (source_chunk, buffer_chunk, result_chunk) in zip(streams, chunks, strict=True):
        with torch.cuda.stream(stream):
            round_trip(source_chunk, buffer_chunk, result_chunk, steps)


# endregion: overlapped


def events_of(program: Callable[[], object]) -> list[dict[str, Any]]:
    """The last of three runs, in microseconds from its start. The profiler slows the first."""
    import torch
    from torch.profiler import ProfilerActivity, profile, record_function

    # region: profile
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        for _ in range(3):
            torch.cuda.synchronize()
            with record_function("program"):
                program()
        torch.cuda.synchronize()
    # endregion: profile
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(str(path := Path(folder, "trace.json")))
        events = [event for event in json.loads(path.read_text())["traceEvents"] if event.get("cat") in KINDS]
    # The mark that ends last is ours. An optimizer puts marks of its own inside it.
    marks = [event for event in events if event["cat"] == "user_annotation"]
    start = max(marks, key=lambda mark: mark["ts"] + mark["dur"])["ts"]
    # The GPU's clock is not quite the host's, so its events are chosen by the calls that made them.
    calls = {
        event["args"].get("correlation")
        for event in events
        if KINDS[event["cat"]] == "call" and event["ts"] >= start
    }
    last = [
        {
            "kind": KINDS[event["cat"]],
            "name": event["name"],
            "stream": event["args"].get("stream"),
            "start_us": round(event["ts"] - start, 2),
            "us": round(event["dur"], 2),
        }
        for event in sorted(events, key=lambda event: event["ts"])
        if event["ts"] == start or event["args"].get("correlation", -1) in calls
    ]
    if not any(event["kind"] == "kernel" for event in last):
        raise Unsupported("torch.profiler saw no kernel. Is another profiler attached?")
    return last


def traces(n: int, steps: int, chunks: int, launches: int) -> dict[str, Any]:
    import torch

    buffer, found = torch.empty(n, device="cuda"), {}
    streams = [torch.cuda.Stream() for _ in range(chunks)]
    ways: list[tuple[str, bool, Callable[..., None]]] = [
        ("pageable", False, round_trip),
        ("pinned", True, round_trip),
        ("overlapped", True, partial(overlapped, streams=streams)),
    ]
    for name, pinned, way in ways:
        source, result = (torch.full((n,), value, pin_memory=pinned) for value in (5.0, 0.0))
        found[name] = events_of(partial(way, source, buffer, result, steps))
        if not bool((result == 2).all()):
            raise KernelbookError(f"The {name} round trip did not reach the fixed point, 2.")

    small = torch.zeros(1024, device="cuda")

    # region: graph
    def chain() -> None:
        for _ in range(launches):
            ITERATE[4, 256](small, 1024, 1)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chain()
    # endregion: graph
    found |= {"launches": events_of(chain), "graph": events_of(graph.replay)}
    return {"n": n, "steps": steps, "chunks": chunks, "traces": found}
