"""A recorded trace as a timeline: one row for the host, and one for each stream."""

from typing import Any

from kernelbook.figures.drawing import key
from kernelbook.figures.style import BLUE, GREEN, GREY, ORANGE, Picture, canvas
from kernelbook.records.run import Run

Event = dict[str, Any]
MEANINGS = {GREY: "CUDA call", BLUE: "copy in", ORANGE: "kernel", GREEN: "copy out"}


def on_gpu(run: Run, name: str) -> list[Event]:
    return [event for event in run.data["traces"][name] if event["kind"] in ("kernel", "copy")]


def end_us(events: list[Event]) -> float:
    return max(event["start_us"] + event["us"] for event in events)


def _colour(event: Event) -> str:
    return ORANGE if event["kind"] == "kernel" else BLUE if "HtoD" in event["name"] else GREEN


def timeline(run: Run, name: str, title: str, until_us: float = 0) -> Picture:
    """`until_us` lets two pictures share a scale."""
    work = on_gpu(run, name)
    streams = list(dict.fromkeys(event["stream"] for event in work))
    calls = [
        event
        for event in run.data["traces"][name]
        if event["kind"] == "call" and "DeviceSynchronize" not in event["name"]
    ]
    with canvas(1.5 + 0.22 * len(streams), title, run) as drawn:
        axes = drawn.axes
        axes.broken_barh([(event["start_us"], event["us"]) for event in calls], (-0.35, 0.7), color=GREY)
        for event in work:
            row = 1 + streams.index(event["stream"])
            axes.broken_barh([(event["start_us"], event["us"])], (row - 0.35, 0.7), color=_colour(event))
        axes.set_yticks(
            range(len(streams) + 1), ["host", *(f"stream {number + 1}" for number in range(len(streams)))]
        )
        axes.set(xlim=(0, 1.02 * max(until_us, end_us(work))), ylim=(len(streams) + 0.6, -0.6), xlabel="µs")
        used = {GREY, *map(_colour, work)}
        key(axes, {colour: meaning for colour, meaning in MEANINGS.items() if colour in used})
        drawn.legend(4)
        where = "one stream" if len(streams) == 1 else f"{len(streams)} streams"
        drawn.alt = (
            f"A timeline of {len(work)} kernels and copies on {where}, under the host's CUDA calls. {title}."
        )
    return drawn.picture
