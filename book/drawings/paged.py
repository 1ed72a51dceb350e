"""The drawings of the chapter on paged attention, and the sums behind its tables."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from statistics import mean, median

import numpy as np

from kernelbook.figures.drawing import box, frame, key, text
from kernelbook.figures.style import (
    BLUE,
    GREEN,
    GREY,
    MARKERS,
    ORANGE,
    PALE,
    PURPLE,
    SERIES,
    SKY,
    Picture,
    canvas,
    plain_log_ticks,
)
from kernelbook.kernels.transformers.paged.workload import Served
from kernelbook.records.run import Run

COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY)


def active(counters: Mapping[str, float]) -> float:
    """The fraction of its cycles in which the average SM has a warp."""
    return counters["sm__cycles_active.avg"] / counters["sm__cycles_elapsed.avg"]


def medians(run: Run, cached: int) -> dict[int, dict[str, float]]:
    """The times in a run of paged.throughput, by batch size."""
    steps = run.data["steps"][str(cached)]
    return {int(batch): {way: median(us) for way, us in step.items()} for batch, step in steps.items()}


def _ink(colour: str) -> str:
    return "white" if colour == BLUE else "black"


def reservations() -> Picture:
    rows = {
        "A slab of 8 slots each": "AAA..... BBBBBB.. CC......",
        "Pages of 4 slots": "BBBB AAA. ____ CC.. BB.. ____",
    }
    fills = dict(zip("ABC._", (*COLOURS[:3], "#B0B0B0", "white"), strict=True))
    with canvas(2.6, "Eleven tokens in 24 slots") as drawing:
        axes = drawing.axes
        for line, (name, parts) in enumerate(rows.items()):
            axes.text(0, 3.4 * line + 0.7, name)
            gap = 2.5 / parts.count(" ")
            for number, part in enumerate(parts.split()):
                for i, slot in enumerate(part):
                    x, y = number * (len(part) + gap) + i, 3.4 * line + 1.2
                    box(axes, x, y, 1, 1.3, fills[slot], GREY)
                    text(axes, x + 0.5, y + 0.7, slot.strip("._"), _ink(fills[slot]), 10)
        key(axes, {fills["."]: "held, and empty"})
        frame(axes, 26.8, 6.2)
        drawing.legend()
        drawing.alt = (
            "Requests of 3, 6 and 2 tokens. In slabs of 8 slots they hold all 24 slots, and 13 are empty. "
            "In pages of 4 they hold 16 slots, 5 are empty, and two pages are free."
        )
    return drawing.picture


def work_per_program() -> Picture:
    plans = {
        "Two splits per sequence": ["AAAAA", "AAAA", "B", "", "C", "C"],
        "Equal parts": ["AA", "AA", "AA", "AA", "AB", "CC"],
    }
    with canvas(3.2, "Twelve tiles of keys for six programs") as drawing:
        axes = drawing.axes
        for program in range(6):
            axes.text(0, 1.55 + program, f"program {program}", va="center")
        for left, (name, programs) in zip((3.5, 11), plans.items(), strict=True):
            axes.text(left, 0.6, name)
            for program, tiles in enumerate(programs):
                for i, tile in enumerate(tiles.ljust(max(map(len, programs)))):
                    fill = COLOURS["ABC".index(tile)] if tile.strip() else PALE
                    box(axes, left + i, 1 + program, 1, 1, fill)
                    text(axes, left + i + 0.5, 1.55 + program, tile, _ink(fill))
        key(axes, {PALE: "idle, until the last program ends"})
        frame(axes, 15, 7.1)
        drawing.legend()
        drawing.alt = (
            "Sequences A, B and C have 9, 1 and 2 tiles. With two splits per sequence, the six programs have 5, 4, 1, "
            "0, 1 and 1 tiles. With equal parts each has 2, and program 4 has the last of A's and B's only one."
        )
    return drawing.picture


def ragged(sequences: Sequence[tuple[int, int]]) -> Picture:
    """Each sequence is its length, and how many of those tokens are new."""
    starts = [0, *accumulate(new for _, new in sequences)]
    with canvas(3.7, "What each row of a ragged batch attends to") as drawing:
        axes, longest = drawing.axes, max(length for length, _ in sequences)
        for j in range(longest):
            text(axes, 2.5 + j, 1.4, str(j), size=10)
        text(axes, 2 + longest / 2, 0.4, "position in its own sequence")
        text(axes, 0.8, 1.4, "row")
        for s, (length, new) in enumerate(sequences):
            for i in range(new):
                y = 2 + starts[s] + i + 0.3 * s
                text(axes, 0.8, y + 0.55, str(starts[s] + i), size=10)
                for j in range(length):
                    box(axes, 2 + j, y, 1, 1, COLOURS[s] if j <= length - new + i else PALE)
            middle = 2 + starts[s] + new / 2 + 0.3 * s
            axes.text(longest + 2.5, middle, f"{'ABC'[s]}: {length - new} cached, {new} new", va="center")
        frame(axes, longest + 10, starts[-1] + 3)
        drawing.alt = "A staircase for each sequence. " + " ".join(
            f"Rows {start} to {start + new - 1} are at positions {length - new} to {length - 1}."
            if new > 1
            else f"Row {start} is at position {length - 1}."
            for start, (length, new) in zip(starts, sequences, strict=False)
        )
    return drawing.picture


def schedules(runs: Mapping[str, Served]) -> Picture:
    """A few requests, with a line for each place in the batch and a column for each step."""
    steps, places = (
        max(len(run.steps) for run in runs.values()),
        max(max(run.batch_sizes) for run in runs.values()),
    )
    with canvas(3.3, "The scheduler's steps, from left to right") as drawing:
        axes = drawing.axes
        for number, (name, run) in enumerate(runs.items()):
            top, lines = number * (places + 1.3) + 0.8, dict[int, int]()
            axes.text(0, top - 0.25, f"{name}: {len(run.steps)} steps")
            for x, step in enumerate(run.steps):
                present = [run.requests.index(chunk.request) for chunk in step.chunks]
                lines = {i: line for i, line in lines.items() if i in present}
                for line in range(places):
                    box(axes, x, top + line, 1, 1, PALE)
                for i in present:
                    if i not in lines:
                        lines[i] = min(set(range(places)) - set(lines.values()))
                    box(axes, x, top + lines[i], 1, 1, COLOURS[i])
                    text(axes, x + 0.5, top + lines[i] + 0.53, "ABCDE"[i], _ink(COLOURS[i]))
        key(axes, {PALE: "an empty place in the batch"})
        frame(axes, steps + 0.3, len(runs) * (places + 1.3) - 0.3)
        drawing.legend()
        drawing.alt = " ".join(
            f"{name}: the steps' batch sizes are {run.batch_sizes}." for name, run in runs.items()
        )
    return drawing.picture


def batch_sizes(run: Run, runs: Mapping[str, Served]) -> Picture:
    """The schedules in `runs`, against the times of their steps in a run of paged.batching."""
    with canvas(3.6, "Requests in each step of the trace", run) as drawing:
        described = list[str]()
        for (name, served), colour in zip(runs.items(), (ORANGE, BLUE), strict=True):
            seconds, sizes = np.cumsum(run.data["step_us"][name]) / 1e6, served.batch_sizes
            drawing.axes.plot(seconds, sizes, color=colour, linewidth=1.3, label=name)
            described.append(
                f"{name}: {seconds[-1]:.1f} s, with {mean(sizes):.1f} requests per step on average."
            )
        drawing.axes.set(
            xlabel="Seconds", ylabel="Batch size", ylim=(0, None), xlim=(0, None), yticks=range(0, 17, 4)
        )
        drawing.legend()
        drawing.alt = f"Line chart of batch size against time. {' '.join(described)}"
    return drawing.picture


def throughput(run: Run, predicted: Callable[[int, int], float]) -> Picture:
    """The scheduler's steps in a run of paged.throughput, and `predicted(batch, cached)` seconds for each."""
    with canvas(4.8, "Throughput against latency, in decode", run) as drawing:
        axes, described = drawing.axes, list[str]()
        for (cached, steps), colour, marker in zip(run.data["steps"].items(), SERIES, MARKERS, strict=False):
            if not steps:  # too long for a small GPU
                continue
            batches, label = np.array([*map(int, steps)]), f"S = {int(cached):,}"
            served = np.array([median(step["served_us"]) / 1e6 for step in steps.values()])
            bound = np.array([predicted(batch, int(cached)) for batch in batches])
            axes.plot(1e3 * bound, batches / bound, "--", color=colour, linewidth=1)
            axes.plot(1e3 * served, batches / served, f"-{marker}", color=colour, linewidth=1.5, label=label)
            ms, rate = 1e3 * served[-1], batches[-1] / served[-1]
            axes.annotate(f"b = {batches[-1]}", (ms, rate), (7, -4), textcoords="offset points", color=colour)
            described.append(
                f"{label}: {1 / served[0]:,.0f} tokens per second at batch 1, and {rate:,.0f} at batch "
                f"{batches[-1]}, where a step takes {ms:.1f} ms."
            )
        axes.plot([], [], "--", color=GREY, linewidth=1, label="predicted")
        axes.set(yscale="log", xlabel="Latency: ms per step", ylabel="Throughput: tokens per second")
        axes.set_xlim(0, 1.15 * axes.get_xlim()[1])
        plain_log_ticks(axes.yaxis)
        axes.grid()
        drawing.legend(4)
        drawing.alt = f"Line chart of throughput against latency. {' '.join(described)}"
    return drawing.picture
