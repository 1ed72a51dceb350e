"""Drawings for the chapter on a training step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernelbook.figures.drawing import arrow, box, frame, key, text
from kernelbook.figures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, SKY, Picture, canvas
from kernelbook.records.run import Run

COLOURS = {"GEMMs": BLUE, "Attention": GREEN, "Everything else": ORANGE}
NAMES = {  # words in the names of our kernels and of PyTorch's
    "Attention": ("attention", "cudnn", "void prepare", "round_dq"),
    "GEMMs": ("matmul", "gemm", "weight_gradient", "sum_slices", "nvjet", "cublas", "triton_tem"),
}
NORMS = ("LayerNorm", "add_norm", "in_registers", "native_l")  # a record keeps only the start of a name
# The kernel with which each part of our step begins.
PHASES = {"forward": "gather", "loss": "target_logits", "backward": "in_registers", "AdamW": "decide"}


def kind_of(kernel: str) -> str:
    return next((kind for kind, words in NAMES.items() if any(w in kernel for w in words)), "Everything else")


def spans(trace: Sequence[Mapping[str, Any]]) -> list[tuple[str, float, float]]:
    """Each kernel's name, start and length in µs. One that was launched early counts from the end of the last."""
    events = [event for event in trace if event["stream"] is not None]
    found, first = [], min(event["start_us"] for event in events)
    done = first
    for event in sorted(events, key=lambda event: event["start_us"] + event["us"]):
        start, done = max(event["start_us"], done), event["start_us"] + event["us"]
        found.append((event["name"], start - first, done - start))
    return found


def by_kind(trace: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    return {kind: sum(us for name, _, us in spans(trace) if kind_of(name) == kind) for kind in COLOURS}


def time_in(trace: Sequence[Mapping[str, Any]], *words: str) -> float:
    """The µs of the kernels that have any of these words in their names."""
    return sum(us for name, _, us in spans(trace) if any(word in name for word in words))


def block() -> Picture:
    """Each row is a launch, with the tensor that it makes drawn to scale."""
    rows = [
        ("LayerNorm", ORANGE, [("normed", 1, True)]),
        ("c_attn", BLUE, [("qkv", 3, True)]),
        ("attention", GREEN, [("mixed", 1, True)]),
        ("c_proj, add", BLUE, [("y", 1, True)]),
        ("LayerNorm", ORANGE, [("normed", 1, True)]),
        ("c_fc, GELU", BLUE, [("inner", 4, True), ("activated", 4, False)]),
        ("c_proj, add", BLUE, [("next x", 1, True)]),
    ]
    with canvas(3.7, "A block's seven launches, and what they write") as drawing:
        axes = drawing.axes
        for number, (name, colour, tensors) in enumerate(rows):
            top, left = 1.6 + 2.2 * number, 10.4
            box(axes, 2.4, top, 7, 1.5, colour)
            text(axes, 5.9, top + 0.8, name, INK if colour == ORANGE else "white", 10)
            if number in (0, 4):  # a branch leaves the stream
                arrow(axes, (1.2, top + 0.75), (2.4, top + 0.75))
            else:
                arrow(axes, (5.9, top - 0.7), (5.9, top))
            if "add" in name:
                arrow(axes, (2.4, top + 0.75), (1.3, top + 0.75))
            for label, width, kept in tensors:
                box(axes, left, top, 3.6 * width, 1.5, PALE if kept else "white", GREY)
                text(axes, left + 1.8 * width, top + 0.8, label, INK if kept else GREY, 9)
                left += 3.6 * width
        text(axes, 5.9, 0.3, "branch", GREY, 10)
        text(axes, 1.2, 0.3, "stream", GREY, 10)
        axes.plot([1.2, 1.2], [1.1, 16.4], color=GREY, linewidth=3)
        key(axes, {PALE: "saved for the backward pass"})
        frame(axes, 39.5, 16.6)
        drawing.legend()
        drawing.alt = (
            "Seven launches in a column, beside the residual stream: LayerNorm, a GEMM, attention, a GEMM that adds "
            "to the stream, LayerNorm, a GEMM with GELU, and another that adds to the stream. The tensors that are "
            "saved are twelve times the model's width in all. GELU's output is not saved."
        )
    return drawing.picture


def memory(ways: Mapping[str, Mapping[str, float]]) -> Picture:
    """For each way of running the step, its bytes by their use."""
    with canvas(3.3, "Peak memory of GPT-2 124M, predicted") as drawing:
        axes, left = drawing.axes, np.zeros(len(ways))
        for use, colour in zip(next(iter(ways.values())), (BLUE, SKY, ORANGE, PURPLE), strict=True):
            widths = np.array([parts[use] for parts in ways.values()]) / 1e9
            bars = axes.barh(list(ways), widths, 0.6, left, color=colour, label=use)
            left = left + widths
        axes.bar_label(bars, [f"{total:.1f}" for total in left], padding=4)
        axes.set(xlabel="GB, for 16 × 1,024 tokens", xlim=(0, 1.12 * left.max()))
        axes.invert_yaxis()
        drawing.legend()
        totals = "; ".join(
            f"{' '.join(way.split())}, {total:.1f} GB" for way, total in zip(ways, left, strict=True)
        )
        drawing.alt = (
            f"Stacked bars of predicted memory, in which saved activations are the largest part: {totals}."
        )
    return drawing.picture


def timeline(run: Run, predicted: Mapping[str, float]) -> Picture:
    """The predicted µs of each kind, above the recorded kernels of each contender that was traced."""
    with canvas(3.8, "One step of GPT-2 124M", run) as drawing:
        axes, starts = drawing.axes, np.cumsum([0, *predicted.values()])
        strips = {"predicted,\nby kind": list(zip(predicted, starts, predicted.values(), strict=False))}
        for who, trace in run.data["traces"].items():
            kernels = [(kind_of(name), start, us) for name, start, us in spans(trace)]
            strips[who if who == "ours" else "torch.compile"] = kernels
        for row, strip in enumerate(strips.values()):
            for kind, colour in COLOURS.items():
                bars = [(start / 1e3, us / 1e3) for own, start, us in strip if own == kind]
                axes.broken_barh(bars, (row - 0.25, 0.5), color=colour, linewidth=0, snap=False)
        ours = spans(run.data["traces"]["ours"])
        edges = [next(start for name, start, _ in ours if word in name) / 1e3 for word in PHASES.values()]
        axes.vlines(edges, 0.5, 0.75, color=GREY, linewidth=0.8)
        for phase, edge in zip(PHASES, edges, strict=True):
            axes.text(edge + 0.2, 0.71, phase, color=INK, fontsize=9)
        axes.set(xlabel="ms", yticks=range(len(strips)), yticklabels=list(strips))
        axes.set_xlim(left=0)
        axes.invert_yaxis()
        key(axes, {colour: kind for kind, colour in COLOURS.items()})
        drawing.legend(3)
        ends = ", ".join(
            f"{' '.join(who.split())} {sum(strip[-1][1:]) / 1e3:.1f}" for who, strip in strips.items()
        )
        drawing.alt = f"Strips of time, coloured by kind of kernel, with GEMMs the largest part. They end at, in ms: {ends}."
    return drawing.picture


def loss_curves(run: Run) -> Picture:
    steps = np.arange(1, len(run.data["losses"]["fp32"]) + 1)
    losses = {name: np.array(values[: len(steps)]) for name, values in run.data["losses"].items()}
    with canvas(5.2, "Our loss and PyTorch's", run) as drawing:
        drawing.axes.remove()
        top, bottom = drawing.figure.subplots(2, sharex=True, height_ratios=(2, 1))
        top.plot(steps, losses["fp32"], color="#BBBBBB", linewidth=4, label="PyTorch, fp32")
        for name, colour, label in (("bf16", ORANGE, "PyTorch, bf16"), ("ours", BLUE, "ours, bf16")):
            top.plot(steps, losses[name], color=colour, linewidth=0.9, label=label)
            bottom.plot(steps, losses[name] - losses["fp32"], color=colour, linewidth=0.9)
        top.set(ylabel="loss, nats per token")
        bottom.set(xlabel="step", ylabel="minus fp32's")
        for axes in (top, bottom):
            axes.grid()
        drawing.legend(3)
        ends = ", ".join(f"{name} {values[-1]:.3f}" for name, values in losses.items())
        drawing.alt = (
            f"Three loss curves fall together from {losses['ours'][0]:.2f} over {len(steps)} steps, and end at: {ends}. "
            "A second panel shows how far the two bf16 curves are from the fp32 one."
        )
    return drawing.picture
