"""Drawings for the chapters on the accelerator."""

from kernelbook.figures.drawing import arrow, box, frame, key, text
from kernelbook.figures.style import BLUE, GREEN, GREY, ORANGE, PALE, SKY, Picture, canvas


def machine() -> Picture:
    with canvas(3.5, "The machine, and what we may choose") as drawing:
        axes = drawing.axes
        box(axes, 0, 0, 18, 8.6, PALE)
        for row in range(4):
            for col in range(8):
                box(axes, 0.8 + col, 0.6 + row, 1, 1, BLUE)
        text(axes, 13.4, 2.6, "array of multipliers:\nrows, columns,\ndataflow, precision")
        arrow(axes, (3.3, 6), (3.3, 4.6))
        arrow(axes, (6.3, 4.6), (6.3, 6))
        box(axes, 0.8, 6, 16.4, 2, SKY)
        text(axes, 9, 7.05, "SRAM: size, and copies of a tile")
        arrow(axes, (7.5, 10.2), (7.5, 8))
        arrow(axes, (10.5, 8), (10.5, 10.2))
        box(axes, 0, 10.2, 18, 2, ORANGE)
        text(axes, 9, 11.25, "DRAM: bandwidth, latency")
        arrow(axes, (18, 4.3), (20, 4.3))
        box(axes, 20, 2.3, 4, 4, PALE)
        text(axes, 22, 4.3, "next\nchip")
        text(axes, 21.4, 7.3, "a ring of links", GREY, 10)
        frame(axes, 24.6, 12.5)
        drawing.alt = (
            "A chip holds an array of multipliers and an SRAM. Tiles move between the SRAM and DRAM, and a link "
            "leads to the next chip in a ring."
        )
    return drawing.picture


def dataflows() -> Picture:
    with canvas(3.6, "One cycle of a 4 × 4 array") as drawing:
        axes = drawing.axes
        for left, title, held in ((0, "output-stationary", GREEN), (12, "weight-stationary", ORANGE)):
            text(axes, left + 5, 0.3, title)
            for i in range(4):
                box(axes, left + 1, 4 + i, 1, 1, BLUE)
                arrow(axes, (left + 2, 4.5 + i), (left + 3.4, 4.5 + i))
                for j in range(4):
                    box(axes, left + 3.4 + j, 4 + i, 1, 1, held)
        for j in range(4):
            box(axes, 3.4 + j, 1.7, 1, 1, ORANGE)
            arrow(axes, (3.9 + j, 2.7), (3.9 + j, 4))
            arrow(axes, (15.9 + j, 8), (15.9 + j, 9.3))
            box(axes, 15.4 + j, 9.3, 1, 1, GREEN)
        for x, y, words in (
            (9.3, 2.2, "from a\nrow of B"), (1.7, 9.1, "from a\ncolumn of A"), (9, 6, "sums\nstay"),
            (13.5, 2.9, "from a\nrow of A"), (21.2, 6, "weights\nstay"), (21.3, 9.8, "to a row\nof sums"),
        ):  # fmt: skip
            text(axes, x, y, words, GREY, 10)
        key(axes, {BLUE: "A", ORANGE: "B, the weights", GREEN: "sums"})
        frame(axes, 23, 10.8)
        drawing.legend(3)
        drawing.alt = (
            "Two arrays of four by four multipliers. In the first the sums stay, and four values of A and four of B "
            "enter in each cycle. In the second the weights stay, four values of A enter, and four sums leave."
        )
    return drawing.picture


def fused_kernel() -> Picture:
    with canvas(3.4, "Four nodes, as one kernel") as drawing:
        axes = drawing.axes
        box(axes, 5.6, 0, 13.4, 10, PALE)
        nodes = {
            "w_gate": (0, 1, ORANGE), "norm_2": (0, 4, ORANGE), "w_up": (0, 7, ORANGE), "gate": (6.4, 2, SKY),
            "up": (6.4, 6, SKY), "silu": (11.2, 2, SKY), "×": (14.6, 6, SKY), "gated": (20.2, 6, ORANGE),
        }  # fmt: skip
        for name, (x, y, colour) in nodes.items():
            box(axes, x, y, 3.8, 2, colour)
            text(axes, x + 1.9, y + 1.05, name)
        for source, target in (
            ("w_gate", "gate"), ("norm_2", "gate"), ("norm_2", "up"), ("w_up", "up"), ("gate", "silu"), ("up", "×"), ("×", "gated"),
        ):  # fmt: skip
            (x, y, _), (to_x, to_y, _) = nodes[source], nodes[target]
            arrow(axes, (x + 3.8, y + 1), (to_x, to_y + 1 + (y - to_y) / 3))
        arrow(axes, (14, 4), (16, 6))
        key(axes, {ORANGE: "a whole matrix, in DRAM", SKY: "one tile, in SRAM"})
        frame(axes, 24.3, 10.3)
        drawing.legend()
        drawing.alt = (
            "The normalized input and two weight matrices come from DRAM. The gate and up products, SiLU and the "
            "multiplication exist only as tiles in SRAM, and only their result goes back."
        )
    return drawing.picture


def engine() -> Picture:
    with canvas(3.7, "Three stages, and the slots between them") as drawing:
        axes = drawing.axes
        for x, name, colour, ink in (
            (0, "load", ORANGE, "black"),
            (9.3, "compute", BLUE, "white"),
            (18.6, "store", GREEN, "white"),
        ):
            box(axes, x, 5.6, 5.4, 2.4, colour)
            text(axes, x + 2.7, 6.85, name, ink)
        for x, name in ((3, "tiles of A and B"), (13, "int32 sums")):
            text(axes, x + 4, 0.5, name)
            for slot, (use, colour) in enumerate((("filling", PALE), ("in use", SKY))):
                box(axes, x + 4 * slot, 1.4, 4, 2.2, colour)
                text(axes, x + 2 + 4 * slot, 2.55, use)
        for start, end in (
            ((3.6, 5.6), (5, 3.6)), ((9, 3.6), (10.6, 5.6)), ((13.4, 5.6), (15, 3.6)), ((19, 3.6), (20.4, 5.6)),
            ((2.7, 10.4), (2.7, 8)), ((21.3, 8), (21.3, 10.4)),
        ):  # fmt: skip
            arrow(axes, start, end)
        text(axes, 6.5, 9.2, "4 bytes a cycle", GREY, 10)
        text(axes, 17.2, 9.2, "1 result a cycle", GREY, 10)
        box(axes, 0, 10.4, 24, 2, PALE)
        text(axes, 12, 11.45, "memory")
        frame(axes, 24.3, 12.7)
        drawing.alt = (
            "The load stage fills one slot of the operand buffer from memory while the array computes from the other. "
            "The array fills one slot of sums while the store stage sends the other to memory."
        )
    return drawing.picture
