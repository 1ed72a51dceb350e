"""The chapter's graded exercises. In each, 32 blocks own a row each of every 32 x 32 layer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelbook.spec.exercise import CountBar, Exercise, Hint
from kernelbook.spec.operation import Operation, Tolerance

SOLUTIONS = Path(__file__).with_name("solutions")


def inputs(make: Any, layers: int) -> tuple[Any, ...]:
    return make.normal(32), make.normal(layers, 32, 32, std=0.2), make.full(64, value=0, dtype="int32")


def oracle(x: Any, w: Any, words: Any) -> Any:
    for matrix in w:
        x = (matrix @ x).tanh()
    return x


TWO_LAYERS = Operation(
    name="two_layers", inputs=inputs, oracle=oracle, updates=["words"], tolerance=Tolerance(atol=2e-5),
    flops=lambda layers: 2048 * layers, least_bytes=lambda layers: 4096 * layers + 256, canonical=[{"layers": 2}],
)  # fmt: skip
LAYERS = replace(
    TWO_LAYERS, name="many_layers", canonical=[{"layers": 7}], awkward=[{"layers": 1}, {"layers": 12}]
)


def fence_kinds(launches: Sequence[Any]) -> int:
    orders = ("membar", "fence.sc", "fence.acq_rel", "st.release", "atom", "red.")
    return sum(opcode.startswith(orders) for launch in launches for opcode in launch.opcodes)


NO_FENCES = CountBar("kinds of fence and atomic", fence_kinds, at_most=0, of_launches=True)
ONE_LAUNCH = CountBar("launches", len, at_most=1, of_launches=True)
SHARED_OUT = CountBar("blocks", lambda launches: launches[0].blocks, at_least=32, of_launches=True)
BARS = [NO_FENCES, ONE_LAUNCH, SHARED_OUT]
IN_THE_WORD = Hint(
    NO_FENCES.meaning, "One 32-bit store can carry both the value and its flag, so there is nothing to order."
)
VOLATILE = Hint("Race", "Blocks store and load `words` at the same time, so every access must be volatile.")
TWO_BUFFERS = (
    "A fast block overwrites a word that a slow one has yet to read. Let the layers take turns between the two "
    "halves of `words`. A half's flag then changes each time that half is used, and starts as 1."
)

EXERCISES = [
    Exercise(
        "megakernel.flags",
        TWO_LAYERS,
        SOLUTIONS / "flags.cu",
        counts=BARS,
        technique=True,
        hints=[
            IN_THE_WORD,
            VOLATILE,
            Hint(
                "Deadlock",
                "A lane waits for a word's last bit, so set that bit in every word that you store.",
            ),
            Hint("wrong", "Load the word again and again until its last bit is 1, and only then use it."),
        ],
    ),
    Exercise(
        "megakernel.reuse",
        LAYERS,
        SOLUTIONS / "reuse.cu",
        counts=BARS,
        technique=True,
        hints=[IN_THE_WORD, VOLATILE, Hint("Deadlock", TWO_BUFFERS), Hint("wrong", TWO_BUFFERS)],
    ),
    Exercise(
        "megakernel.producer",
        LAYERS,
        SOLUTIONS / "producer.cu",
        uses=["cp.async.bulk", "mbarrier.try_wait"],
        counts=[
            *BARS,
            CountBar("bytes moved by TMA", lambda counts: counts.bulk_load_bytes, 7 * 4096, 7 * 4096),
            CountBar("block barriers per warp", lambda counts: counts.barriers / 64, at_most=1),
        ],
        technique=True,
        hints=[
            IN_THE_WORD,
            Hint(
                "bytes moved by TMA",
                "Every weight comes through the pipeline once: 128 bytes per block and layer.",
            ),
            Hint(
                "block barriers per warp",
                "A barrier in the loop would hold the producer back. One follows the initialization, and that is all.",
            ),
            Hint(
                "MissingWait",
                "Call consumer_wait(layer) before reading the stage. If you do, the stage was released too soon: "
                "each lane arrives after its own read, and the empty barrier counts all 32.",
            ),
            Hint("Race", "Release a stage only after all the lanes have read it, and keep `words` volatile."),
            Hint(
                "Deadlock",
                "The producer can refill a stage only after as many arrivals on its empty barrier as you gave "
                "to init. If those agree, check the flags against exercise 2.",
            ),
            Hint(
                "wrong",
                "Layer i is in stage i % 4, and this block's row of it starts at (32 i + blockIdx.x) * 32. "
                "If those are right, check the flags against exercise 2.",
            ),
        ],
    ),
]
