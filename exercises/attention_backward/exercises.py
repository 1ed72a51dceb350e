"""The chapter's graded exercises. Heads are 64 wide, so scores are divided by 8."""

from pathlib import Path
from typing import Any

from kernelbook.spec.exercise import CountBar, Exercise, Hint
from kernelbook.spec.operation import Operation, Tolerance

SOLUTIONS = Path(__file__).with_name("solutions")
ROUNDED = Tolerance(rtol=3e-3, atol=3e-3)  # weights are rounded to fp16


def row_inputs(make: Any, queries: int, keys: int) -> tuple[Any, ...]:
    p, v, d_out = make.normal(queries, keys).softmax(1), make.normal(keys, 64), make.normal(queries, 64)
    return p, d_out @ v.T, p @ v, d_out


def window_scores(q: Any, k: Any, window: int) -> Any:
    seen = q.new_ones(len(q), len(k)).tril().triu(1 - window)
    return q.double() @ k.double().T / 8 + seen.log()


def window_inputs(make: Any, length: int, window: int) -> tuple[Any, ...]:
    d_out, q, k = (make.normal(length, 64, dtype="float16") for _ in range(3))
    return d_out, q, k, window_scores(q, k, window).logsumexp(1).float(), window


def bias_inputs(make: Any, batch: int, length: int) -> tuple[Any, ...]:
    d_out, q, k, v = (make.normal(batch, length, 64, dtype="float16") for _ in range(4))
    bias = make.normal(length, length)
    scores = q.double() @ k.double().mT / 8 + bias
    delta = (d_out * (scores.softmax(2) @ v.double())).sum(2)
    return d_out, q, k, v, bias, scores.logsumexp(2).float(), delta.float()


def bias_gradient(d_out: Any, q: Any, k: Any, v: Any, bias: Any, lse: Any, delta: Any) -> Any:
    import torch

    return torch.func.grad(lambda b: ((q @ k.mT / 8 + b).softmax(2) @ v * d_out).sum())(bias)


def sum_in_order(terms: Any, semaphore: Any) -> Any:
    """With every addition rounded to fp32."""
    return sum(terms.float())


DELTA = Operation(
    name="row_delta",
    inputs=row_inputs,
    oracle=lambda p, dp, o, d_o: (p * dp).sum(1),
    tolerance=Tolerance(rtol=1e-4, rms=1e-4),
    flops=lambda queries: 128 * queries,
    least_bytes=lambda queries: 516 * queries,
    canonical=[{"queries": 8, "keys": 512}],
    awkward=[{"queries": 3, "keys": 5}],
)
WINDOW = Operation(
    name="window_value_gradient",
    inputs=window_inputs,
    oracle=lambda d_out, q, k, lse, window: window_scores(q, k, window).softmax(1).T @ d_out,
    tolerance=ROUNDED,
    flops=lambda length, window: 256 * length * min(window, length),
    least_bytes=lambda length: 516 * length,
    canonical=[{"length": 512, "window": 64}],
    awkward=[{"length": 140, "window": 2}, {"length": 140, "window": 66}],
)
BIAS = Operation(
    name="bias_gradient",
    inputs=bias_inputs,
    oracle=bias_gradient,
    tolerance=Tolerance(rtol=3e-3, rms=3e-3),
    flops=lambda batch, length: 256 * batch * length**2,
    least_bytes=lambda batch, length: 520 * batch * length + 8 * length**2,
    canonical=[{"batch": 3, "length": 128}],
    awkward=[{"batch": 3, "length": 80}],
)
SEMAPHORE = Operation(
    name="ordered_sum",
    inputs=lambda make, jobs: (make.normal(jobs, 32), make.full(1, value=0, dtype="int32")),
    oracle=sum_in_order,
    updates=["semaphore"],
    tolerance=Tolerance(),
    flops=lambda jobs: 32 * jobs,
    least_bytes=lambda jobs: 128 * (jobs + 1),
    canonical=[{"jobs": 24}],
    awkward=[{"jobs": 1}, {"jobs": 5}],
)

ROW_BYTES = CountBar("bytes loaded per query", lambda counts: counts.load_bytes / 8, at_most=512)
TILES = CountBar("tiles of scores", lambda counts: counts.tensor_fmas / (2 * 64**3), at_most=15)
NO_ATOMICS = CountBar("atomic requests", lambda counts: counts.atomic_requests, at_most=0)
STORED_ONCE = CountBar("stores of each element", lambda counts: counts.store_bytes / (4 * 128**2), at_most=1)
FEW_ATOMICS = CountBar("atomic sectors per job", lambda counts: counts.atomic_sectors / 24, at_most=2)
EACH_ADDS = CountBar("rows stored per job", lambda counts: counts.store_bytes // 128 / 24, at_least=1)

EXERCISES = [
    Exercise(
        "attention_backward.delta",
        DELTA,
        SOLUTIONS / "delta.cu",
        counts=[ROW_BYTES],
        technique=True,
        hints=[
            Hint(ROW_BYTES.meaning, "The same sum can be had from two rows of 64, with neither p nor dp."),
            Hint("wrong", "A row of o is 64 long, so it starts at 64 * i, and each lane takes two columns."),
            Hint("OutOfBounds", "A row of o or d_o is 64 long, however many keys there are."),
        ],
    ),
    Exercise(
        "attention_backward.window",
        WINDOW,
        SOLUTIONS / "window.py",
        counts=[TILES],
        timed={"length": 8192, "window": 1024},
        hints=[
            Hint("slow", "Work out the loop's bounds before it starts. Do not test each tile inside it."),
            Hint(
                TILES.meaning,
                "Both ends of the loop can move. Which is the first query to see key k0, and the last to see k0 + 63?",
            ),
            *(
                Hint(
                    symptom,
                    "Key j is seen by the queries from j to j + window - 1, and the last j is k0 + 63.",
                )
                for symptom in ("wrong", "edges")
            ),
        ],
    ),
    Exercise(
        "attention_backward.bias",
        BIAS,
        SOLUTIONS / "bias.py",
        counts=[NO_ATOMICS, STORED_ONCE],
        technique=True,
        hints=[
            Hint(
                "wrong",
                "The bias is added after the division by 8, so its gradient is dS itself, summed over the batch. "
                "The weights need the bias too.",
            ),
            Hint("OutOfBounds", "The last tiles reach past `length`, in both rows and columns."),
            Hint(
                "Race",
                "An unmasked column past `length` lands in the next row, which may be another program's.",
            ),
            Hint("edges", "Mask both the rows and the columns, in the bias's load and in the store."),
            *(
                Hint(bar.meaning, "Let a program loop over the batch, and keep its tile in an accumulator.")
                for bar in (NO_ATOMICS, STORED_ONCE)
            ),
        ],
    ),
    Exercise(
        "attention_backward.semaphore",
        SEMAPHORE,
        SOLUTIONS / "semaphore.cu",
        counts=[FEW_ATOMICS, EACH_ADDS],
        technique=True,
        hints=[
            Hint("UnwrittenRead", "Nothing has zeroed `out`, so the first job must store, and not add."),
            Hint(
                "Race",
                "Wait at the semaphore with a volatile load. "
                "Then every lane's store needs a fence after it, before one lane releases the semaphore.",
            ),
            Hint(
                "wrong",
                "The bits must be those of adding row 0, then row 1, and so on. Wait at the semaphore.",
            ),
            Hint(
                "Deadlock",
                "Each job must release the semaphore, and a waiting job must load it afresh each time.",
            ),
            Hint(
                FEW_ATOMICS.meaning,
                "A job that holds the semaphore is alone, so a plain load and store will do.",
            ),
            Hint(EACH_ADDS.meaning, "Each block adds its own row, and stores the sum for the next one."),
        ],
    ),
]
