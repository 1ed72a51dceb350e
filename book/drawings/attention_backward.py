"""The drawings of the chapter on attention's backward pass."""

from kernelbook.figures.drawing import arrow, box, frame, key, text
from kernelbook.figures.style import BLUE, GREEN, INK, ORANGE, PALE, SKY, Picture, canvas


def owners() -> Picture:
    with canvas(4.2, "Two ways through the same triangle") as drawing:
        axes = drawing.axes
        for left, by_keys in ((0, True), (16, False)):
            for i in range(5):
                box(axes, left, 3.6 + 2 * i, 1.6, 2, _row_colour(i, by_keys))
                box(axes, left + 2.2 + 2 * i, 1.4, 2, 1.6, GREEN if by_keys and i == 1 else PALE)
                for j in range(i + 1):
                    visited = j == 1 if by_keys else i == 3
                    box(axes, left + 2.2 + 2 * j, 3.6 + 2 * i, 2, 2, SKY if visited else PALE)
            text(axes, left + 0.8, 2.8, "dQ")
            text(axes, left + 7.2, 0.6, "dK and dV")
            text(axes, left + 6.2, 14.7, "A program owns keys" if by_keys else "A program owns queries")
        arrow(axes, (5.2, 6.4), (5.2, 13), BLUE)
        arrow(axes, (18.8, 10.6), (25.6, 10.6), BLUE)
        key(
            axes,
            {
                SKY: "its scores",
                GREEN: "gradient it owns",
                ORANGE: "gradient it shares",
            },
        )
        frame(axes, 28.5, 15.4)
        drawing.legend(3)
        drawing.alt = (
            "The causal triangle of score tiles, twice. On the left a program goes down one column. It finishes one tile "
            "of dK and dV, and has only a part of four tiles of dQ. "
            "On the right it goes along one row, and finishes one tile of dQ."
        )
    return drawing.picture


def _row_colour(row: int, by_keys: bool) -> str:
    if by_keys:
        return ORANGE if row >= 1 else PALE
    return GREEN if row == 3 else PALE


def roles() -> Picture:
    with canvas(3.9, "A block's four warpgroups, and what they hand on") as drawing:
        axes = drawing.axes
        for x, y, height, colour, words in [
            (0, 3.2, 4.6, ORANGE, "loader\nthread"),
            (7, 0, 5, SKY, "keys 0 to 63\nS, P, dP, dS\nowns dK, dV"),
            (7, 6, 5, SKY, "keys 64 to 127\nS, P, dP, dS\nowns dK, dV"),
            (17.4, 3.2, 4.6, GREEN, "dS K"),
            (24.4, 3.2, 4.6, ORANGE, "writer\nwarps"),
        ]:
            width = 7.4 if colour == SKY else 4
            box(axes, x, y, width, height, colour)
            text(axes, x + width / 2, y + height / 2, words, "white" if colour == GREEN else INK, 10)
        for y in (3.5, 7.5):
            arrow(axes, (4.1, (y + 5.5) / 2), (6.9, y))
            arrow(axes, (14.5, y), (17.3, (y + 5.5) / 2))
        arrow(axes, (21.5, 5.5), (24.3, 5.5))
        arrow(axes, (26.4, 7.9), (26.4, 10))
        for x, y, words in [
            (5.5, 5.5, "Q, dO"),
            (15.7, 5.5, "dS"),
            (22.9, 4.5, "term"),
            (25.4, 10.7, "dQ's workspace"),
        ]:
            text(axes, x, y, words, size=9)
        key(axes, {SKY: "208 registers per thread", GREEN: "64", ORANGE: "32, in one warpgroup"})
        frame(axes, 29, 11.6)
        drawing.legend(3)
        drawing.alt = (
            "A loader thread hands Q and dO to two warpgroups, each of which owns 64 keys. They hand dS to a third, "
            "which multiplies it by K. Writer warps add its term to dQ's workspace."
        )
    return drawing.picture


def fixed_order() -> Picture:
    with canvas(3.4, "Four jobs of one head, and the tiles of dQ that they visit") as drawing:
        axes = drawing.axes
        for job in range(4):
            text(axes, 1.2, 1 + 2.6 * job, f"job {job}")
            for step, tile in enumerate(range(3, job - 1, -1)):
                x = 3 + 4 * step + 5 * job
                box(axes, x, 2.6 * job, 4, 2, ORANGE if tile == job else PALE if job == 0 else SKY)
                text(axes, x + 2, 1 + 2.6 * job, f"tile {tile}")
            if job < 3:
                arrow(axes, (6.4 + 5 * job, 1.6 + 2.6 * job), (8.4 + 5 * job, 3 + 2.6 * job), INK)
        arrow(axes, (3, 10.6), (22, 10.6))
        text(axes, 12.5, 11.5, "time")
        key(axes, {PALE: "stores", SKY: "adds", ORANGE: "rounds, and writes dQ"})
        frame(axes, 22.5, 12.2)
        drawing.legend(3)
        drawing.alt = (
            "A timeline. Job 0 visits tiles 3, 2, 1 and 0, job 1 tiles 3, 2 and 1, and so on. Each starts a little "
            "after the one before has finished tile 3. Job 0 stores its terms, later jobs add theirs, and each job "
            "rounds its own last tile."
        )
    return drawing.picture
