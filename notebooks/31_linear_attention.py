# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
#     custom_cell_magics: cuda,triton
#     formats: ipynb,py:percent
#     notebook_metadata_filter: kernelspec,jupytext,-jupytext.text_representation.jupytext_version
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Linear attention and Mamba
#
# Softmax attention gets slower with every token, because each new query must look at every earlier key. Some models replace it with a layer that sums up the past in a state of fixed size. On paper their cost is linear in the length. Are they faster on a GPU?
#
# By the end of this chapter you will be able to:
#
# - derive linear attention, by changing the order of two matmuls;
# - make a recurrence parallel by cutting it into chunks;
# - explain what limits Mamba's selective scan;
# - compare all these layers by the bytes that they move.

# %% tags=["parameters", "remove-cell"]
mode = ""  # "live", "recorded", or empty to go live if there is a GPU

# %% tags=["setup", "remove-cell"]
# Set-up. This does nothing where Kernelbook is installed; elsewhere, as on Colab, it installs it.
import importlib.metadata, importlib.util, pathlib, runpy, shutil, site, subprocess, sys  # noqa: E401

REPOSITORY = ""
WHEEL = ""

if importlib.util.find_spec("kernelbook") is None:
    def _run(*command: object) -> str:  # returns what went wrong
        done = subprocess.run([*map(str, command)], capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else ""

    _here, _copy = pathlib.Path.cwd(), pathlib.Path("kernelbook-source").resolve()
    _wheels = (WHEEL, *(path.as_uri() for path in sorted(_here.glob("kernelbook-*.whl"))[-1:]))
    _choices = [("kernelbook", f" @ {wheel}") for wheel in _wheels if wheel]
    _zips = [path for path in _here.glob("[Kk]ernelbook*.zip") if "workspace" not in path.name]
    _errors, _also = [], ["scipy"]
    if _zips and not _copy.exists():
        shutil.unpack_archive(max(_zips), _copy)
    elif REPOSITORY and not _choices and not _copy.exists():
        _errors.append(_run("git", "clone", "--depth=1", "--", REPOSITORY, _copy))
    if _project := next(_copy.rglob("pyproject.toml"), None):
        _choices.insert(0, (f"--editable={_project.parent}", ""))
    _extra = "[cpu]"  # Triton, and CUDA's compiler and headers
    if importlib.util.find_spec("torch"):
        _also.append(f"torch=={importlib.metadata.version('torch')}")  # keep the torch that is here
        # Importing torch now would leave it without NumPy, if that is yet to be installed.
        _built = runpy.run_path(str(pathlib.Path(importlib.util.find_spec("torch").origin).with_name("version.py")))
        if _cuda := (_built["cuda"] or "").partition(".")[0]:
            _also.append(f"cuda-bindings=={_cuda}.*")
            _extra = "" if shutil.which("nvcc") else f"[cuda{_cuda}]"  # an installed toolkit serves, as on Colab
        elif _built["hip"]:
            _extra = ""  # AMD's torch brings its own Triton
    for _name, _place in _choices:
        if not (_error := _run(sys.executable, "-m", "pip", "install", _name + _extra + _place, *_also)):
            break
        _errors.append(_error)
    else:
        _advice = "Put Kernelbook's wheel or zip file beside this notebook (on Colab, in the Files pane), then run this cell again."
        raise RuntimeError("\n".join([*_errors, _advice]))
    site.main()
    importlib.invalidate_caches()
# End of the set-up (388b0037). Add any lines of your own below.

# %% tags=["hide-input"]
from importlib.util import find_spec

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.model import hardware
from kernelbook.figures.style import figure3
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.transformers.kv_int8.measure import SPECIAL_FUNCTIONS
from kernelbook.kernels.transformers.linear.op import DECAYING
from kernelbook.kernels.transformers.recurrent.op import CONV, SCAN
from kernelbook.drawings import relatives as drawings
from kernelbook.kernels.transformers.attention.measure import LENGTHS, SHAPES, series

live = chapter.begin(mode)

# %% [markdown]
# We keep [the layer that we sized earlier](29_attention_relatives.ipynb#what-a-layer-remembers), with $H = 32$ heads of dimension $d = 128$, and a sequence of $S$ tokens. The next cell checks and times this chapter's kernels.

# %%
H, d, states, h100 = 32, 128, 16, hardware.GPUS["H100"]
linear, decaying, scan, conv, growth = chapter.measure_together(
    "linear_attention.speed", "decaying_attention.speed", "selective_scan.speed", "causal_conv.speed", "attention.growth"
)

# %% [markdown]
# ## Without the softmax
#
# Imagine attention with no softmax. It would be just $(QK^\top)V$, and we could move the brackets to get $Q(K^\top V)$.
#
# The two orders give the same result at very different costs. The first goes through an $S \times S$ matrix, and takes $4S^2d$ FLOPs. The second goes through $K^\top V$, which is only $d \times d$, and takes $4Sd^2$. At 16,384 tokens, that is 128 times fewer.
#
# ### Linear attention
#
# *Linear attention* gives up the softmax in order to move the brackets. It replaces the weight $e^{q \cdot k}$ by $\phi(q) \cdot \phi(k)$. The function $\phi$ is there to keep the weights positive: it maps each element $x$ to $x + 1$ if $x$ is positive, and to $e^x$ otherwise.
#
# The query is no longer inside an exponential, so it comes out of both sums:
#
# $$o_i = \frac{\phi(q_i) \sum_j \phi(k_j)^\top v_j}{\phi(q_i) \cdot \sum_j \phi(k_j)}.$$
#
# Keys and values are row vectors, so each $\phi(k_j)^\top v_j$ is an outer product, a $d \times d$ matrix. Their sum is the layer's state, and its size does not depend on $S$. Our version has no mask, so all the queries read the same state.
#
# ### Decaying attention
#
# A language model needs a causal version. *Decaying attention*, also called *retention*, gives key $j$ the weight $\gamma^{i-j}\, q_i \cdot k_j$. The *decay* $\gamma$ is a little under 1, so old tokens fade.
#
# Its state $Z$ now changes with each token. The old state decays, the new token's outer product is added, and the query reads the result:
#
# $$Z_i = \gamma Z_{i-1} + k_i^\top v_i, \qquad o_i = q_i Z_i / \sqrt d.$$
#
# This *recurrence* is ideal for decode, which has one token at a time anyway. For prefill it looks hopeless, since each state needs the one before it.
#
# ## Making a recurrence parallel
#
# With $\gamma = 1$ the recurrence would be a prefix sum, and [a scan](13_scan.ipynb) makes that parallel in three steps. The same steps work here. Cut the tokens into chunks of $L$, and then:
#
# 1. **Reduce.** Each chunk starts from a state of zero, and finds what its own tokens add. All the chunks do this at once.
# 2. **Carry.** A short serial pass over the chunks finds the true state at the start of each. From the start of one chunk to the start of the next, a state decays by a factor of $\gamma^L$.
# 3. **Output.** Each chunk goes through its tokens again, from its true starting state. Again, all the chunks do this at once.

# %% tags=["remove-input"]
page.show(drawings.chunks())

# %% [markdown]
# Try it with a state of one number and $\gamma = 1/2$. The tokens add 8, 4, 0, 2, 4 and 6, and a chunk has two tokens.
#
# Starting from zero, the first chunk ends at $8/2 + 4 = 8$, and the others at 2 and 8. So the second chunk really starts from 8. Crossing it decays that 8 by a factor of 4 and adds 2, so the third chunk starts from 4.

# %%
# NBVAL_CHECK_OUTPUT
def recur(state, added, fade):
    return [state := fade * state + x for x in added]


chunks, gamma = [[8, 4], [0, 2], [4, 6]], 0.5
sums = [recur(0, chunk, gamma)[-1] for chunk in chunks]  # all at once
starts = [0.0, *recur(0, sums[:-1], gamma**2)]  # serial, but short
outputs = [recur(start, chunk, gamma) for start, chunk in zip(starts, chunks, strict=True)]  # all at once
print("starts:   ", starts)
print("by chunks:", *outputs)
print("serially: ", recur(0, [8, 4, 0, 2, 4, 6], gamma))

# %% [markdown]
# The real kernel has chunks of $L = 64$ tokens, and does not go through even those one at a time.
#
# Step 1, the reduction, is a matmul, $K^\top V$, in which each key is first decayed by its distance from the end of the chunk. In step 3, a query's output has two parts. It reads all the earlier chunks through the state, which is `past` in the code. It reads its own chunk by ordinary masked attention, which is `score`.
#
# So everything but the carry runs on tensor cores. Linear attention uses the same first two steps, with no decay.

# %% tags=["remove-input"]
page.source(DECAYING, "chunked", "output")
page.source(DECAYING, "chunked", folded=True)

# %% [markdown]
# ## Mamba's selective scan
#
# *Mamba* is a *state space model*, which has neither heads nor keys. Each channel has a state of its own, a vector $h$ of 16 numbers. They decay at 16 fixed rates $a < 0$, so you can think of them as memories of different lengths.
#
# For each token, a channel gets an input $u$ and a *step size* $\Delta$, which says how much time passes. A large step forgets the past and takes in the new token. A small step ignores the token. The model computes $\Delta$ from the token, and so *selects* what to remember.
#
# Two more vectors depend on the token: $b$ writes to the state, and $c$ reads from it. A learned weight, *skip*, lets some of the input bypass the state.
#
# $$h \leftarrow e^{\Delta a}\, h + \Delta\, b\, u,$$
#
# $$y = c \cdot h + \text{skip} \cdot u.$$
#
# Every number of the state decays differently, so this cannot be made into a matmul. The important thing is to keep $h$ in registers. Written out for every token, it would be 16 times the size of the input.
#
# Rung 1 gives each channel a thread, which walks the whole sequence. Our case has four sequences of 4,096 tokens and 512 channels. That makes only 16 blocks, for 132 SMs.
#
# Rung 2 uses the three steps above. Crossing a chunk multiplies the state by each of its tokens' $e^{\Delta a}$, which comes to $e^{a \sum \Delta}$. So the carry needs only the sum of the chunk's step sizes. In the code, $\Delta$ is `step` and *skip* is `direct`.

# %% tags=["remove-input"]
page.source(SCAN, "chunked", "step")
page.source(SCAN, "chunked", folded=True)

# %% [markdown]
# You might expect a scan to be memory-bound. But count the exponentials, of which an SM does only 16 per cycle. Steps 1 and 3 each need one per token for every number of the state:

# %%
# NBVAL_CHECK_OUTPUT
special_rate = h100.fp32 / 2 / 128 * 16  # an SM does 128 multiply-adds per cycle
tokens_by_channels = 4 * 4096 * 512
print(f"reading and writing: {3 * 4 * tokens_by_channels / h100.bandwidth * 1e6:.0f} µs")
print(f"exponentials:        {2 * states * tokens_by_channels / special_rate * 1e6:.0f} µs")

# %% tags=["remove-input"]
counters = scan.profiled["catalogue", "chunked"].counters
page.say(
    f"On the {scan.gpu} rung 1 takes {duration(scan['catalogue', 'serial'].p50)}. Rung 2, with twice the exponentials, takes "
    f"{duration(scan['catalogue', 'chunked'].p50)}. {scan.nsight} finds that in its longest kernel the special function units are {counters[SPECIAL_FUNCTIONS]:.0f}% busy, "
    f"an instruction issues in {counters['issue_percent']:.0f}% of the cycles, and DRAM is {counters['dram_percent']:.0f}% busy."
)

# %% [markdown]
# So the exponentials are the nearest limit, and DRAM is not. No unit is saturated, though. Each exponential comes with four other operations, and every few tokens a block stops at a barrier to load more.

# %% tags=["claim", "remove-cell"]
def claim_chunks_fill_the_gpu_and_then_exponentials_are_the_nearest_limit():
    """Rung 2, with twice the exponentials
    So the exponentials are the nearest limit, and DRAM is not.
    """
    scan = chapter.recording("selective_scan.speed")
    serial, chunked = scan["catalogue", "serial"], scan["catalogue", "chunked"]
    assert serial.counters["blocks"] == 16
    assert chunked.p50 < serial.p50 / 4
    assert min(chunked.counters[name] for name in (SPECIAL_FUNCTIONS, "issue_percent")) > chunked.counters["dram_percent"]


# %% [markdown]
# ### The causal convolution
#
# Before the scan, Mamba mixes each token with the three before it:
#
# $$y_i = \text{bias} + \sum_k w_k\, x_{i-k}.$$
#
# This is a *causal convolution*, and each of its four terms is a *tap*. It is *depthwise*: each channel has its own weights, and no channel sees another.
#
# Its state is just the last three inputs. No output depends on another output, so there is nothing to carry. Our kernel loads its tile once per tap, one token further back each time, and relies on the caches to serve the repeated loads.

# %% tags=["claim", "remove-cell"]
def claim_the_caches_serve_the_convolutions_repeated_loads():
    """relies on the caches to serve the repeated loads"""
    conv = chapter.recording("causal_conv.speed")
    result = conv["catalogue", "shifted"]
    assert result.counters["dram_read_bytes"] == chapter.approx(result.least_bytes / 2, rel=0.05)


# %% [markdown]
# **Try it.** Indent the `tl.store` so that it is inside the loop. Will the answer still be right? Predict the number of sectors stored.

# %% tags=["kernel-ba070f"] magic_args="transformers/recurrent/01_conv.py taps" language="triton"
# acc = tl.zeros([BT, BC], tl.float32) + tl.load(bias + c, c < channels)
# for k in tl.static_range(TAPS):
#     earlier = tl.load(x + where - k * channels, inside & (t >= k), other=0.0)
#     acc += tl.load(weight + c * TAPS + k, c < channels) * earlier
# tl.store(y + where, acc, inside)

# %%
chapter.try_edit(CONV, "shifted", "catalogue")

# %% tags=["remove-input"]
page.answer(
    "The answer is right, because the last store overwrites the earlier ones. But each of the four taps now stores the whole tile, "
    "so expect four times the sectors. The compiler cannot drop the early stores, since for all it knows y overlaps x."
)

# %% tags=["remove-input"]
result = conv.profiled["catalogue", "shifted"]
page.say(f"The book's kernel reads {size(result.counters['dram_read_bytes'])} from DRAM for an input of {size(result.least_bytes / 2)}. Here are the four layers with no softmax, in fp32. Only the convolution comes near the speed of a copy of its inputs and output. The next section counts what the others really move.")
rows = [
    [name, duration(run.best(case).p50), f"{run.copy_share(case):.0%}", f"{figure3(run.versus(case))}×"]
    for name, run, case in (
        ("linear, 1 × 10,000 × 128", linear, "catalogue"), ("linear, 32 × 2,048 × 128", linear, "large"),
        ("decaying, 1 × 4,096 × 64", decaying, "catalogue"), ("decaying, 32 × 2,048 × 128", decaying, "large"),
        ("scan, 4 × 4,096 × 512", scan, "catalogue"), ("convolution, 8 × 2,048 × 4,096", conv, "catalogue"),
    )
]  # fmt: skip
note = "Sizes are heads × tokens × d, and in the last two rows batch × tokens × channels. PyTorch has a kernel only for the convolution, and must transpose the input for it. The other baselines are built from its operations, and the scan's baseline writes out every state. We did not time the authors' own libraries."
origins = dict.fromkeys(f"{run.provenance}." for run in (linear, decaying, scan, conv))
page.show(Table(["Layer", "Time", "Of B_copy", "Speed against PyTorch"], rows, [note, *origins]))

# %% [markdown]
# ## The family by length
#
# Now we can run every layer on the same sizes, including two softmax attentions. Both of those are causal and in fp16, and one has a window of 256. The other layers are in fp32.
#
# Start with memory. We ask PyTorch's allocator for the peak that one call holds, including its output.

# %% tags=["remove-input"]
def memory(run):
    found = {name: series(run, name, "peak_bytes") for name in ("causal", "decaying", "scan")}
    found["SDPA, scores stored"] = {int(length): peak for length, peak in run.data["stored_scores_bytes"].items()}
    return {name: {length: peak / 1e6 for length, peak in peaks.items() if length > 1} for name, peaks in found.items()}


page.show(figures.curves(growth, memory, "Memory of one call: batch 1, 1,024 channels", "tokens", "MB", log="xy", ticks=LENGTHS[1:]))
stored = [peak / length * 1e6 for length, peak in sorted(memory(growth)["SDPA, scores stored"].items())]
page.say(
    f"Our attention allocates {size(memory(growth)['causal'][128] / 128 * 1e6)} per token, whatever the length. "
    f"With stored scores that figure grows from {size(stored[0])} to {size(stored[-1])}."
)

# %% [markdown]
# FlashAttention's memory is linear in the length: it allocates its output and nothing else.
#
# Surprisingly, the layer that needs a workspace in prefill is decaying attention. It stores one $d \times d$ state per chunk of 64 tokens. With $d = 128$, those are twice the size of $Q$.

# %% tags=["claim", "remove-cell"]
def claim_attention_allocates_its_output_and_nothing_else():
    """it allocates its output and nothing else"""
    growth = chapter.recording("attention.growth")
    for name, batch, hidden in ((name, *shape) for name in ("causal", "window") for shape in SHAPES):
        assert series(growth, name, "peak_bytes", batch, hidden) == {n: 2 * batch * n * hidden for n in LENGTHS}


def claim_stored_scores_grow_with_the_square_and_chunk_states_are_twice_the_queries():
    """With stored scores that figure grows
    those are twice the size of $Q$
    """
    growth = chapter.recording("attention.growth")
    stored = growth.data["stored_scores_bytes"]
    assert stored["16384"] / stored["2048"] == chapter.approx(8**2, rel=0.15)
    assert series(growth, "decaying", "peak_bytes")[16384] == (1 + 2) * 4 * 16384 * 1024


# %% [markdown]
# FlashAttention's time, unlike its memory, is not linear. Per token and head, causal attention does $2Sd$ FLOPs on average, and the others do a fixed amount. To make that visible, we plot the time per token:

# %% tags=["remove-input"]
names = ("causal", "decaying", "scan", "window", "linear", "conv")


def per_token(run):
    return {name: {S: time / (8 * S) * 1000 for S, time in series(run, name, "p50_us", batch=8).items() if S > 1} for name in names}


page.show(figures.curves(growth, per_token, "Prefill: batch 8, 1,024 channels", "tokens in a sequence", "ns per token", log="xy", ticks=LENGTHS[1:]))
rows = [
    [f"{batch} × {length:,} × {hidden:,}", *(series(growth, name, "p50_us", batch, hidden)[length] for name in names)]
    for batch, hidden in SHAPES
    for length in series(growth, "causal", "p50_us", batch, hidden)
]
table = Table(["Batch × tokens × channels", *names], rows, [f"Median times in µs. The last head of each call was checked against fp64. {growth.provenance}."])
page.say(f"<details><summary>Every size</summary>\n\n{table.markdown()}\n\n</details>")

# %% [markdown]
# In a short sequence, the fixed cost of the launches is spread over few tokens. At greater lengths the other layers level off, and only causal attention climbs. Yet at 2,048 tokens it still beats linear attention, decaying attention and the selective scan. Why?

# %% tags=["claim", "remove-cell"]
def claim_only_causal_attention_climbs_yet_it_wins_at_2048():
    """the other layers level off, and only causal attention climbs. Yet at 2,048 tokens it still beats linear attention, decaying attention and the selective scan."""
    growth = chapter.recording("attention.growth")
    times = {name: series(growth, name, "p50_us", batch=8) for name in ("causal", "window", "linear", "decaying", "scan", "conv")}
    assert times["causal"][16384] > 5 * 8 * times["causal"][2048]
    for name in times.keys() - {"causal"}:
        assert times[name][16384] < min(1.25 * 8 * times[name][2048], times["causal"][16384])
    assert all(times["causal"][2048] < times[name][2048] for name in ("linear", "decaying", "scan"))


# %% [markdown]
# One reason is precision. Softmax attention runs in fp16, while the linear and decaying layers keep fp32 accuracy by doing each matmul three times in TF32.
#
# The other reason is bytes. Count how many times each layer passes over an array the size of its input:
#
# - Softmax attention makes four passes, over $Q$, $K$, $V$ and the output, as long as L2 serves the repeated reads.
# - Linear attention makes the same four, but in fp32.
# - Decaying attention reads $K$ and $V$ in both step 1 and step 3, which makes six. Its states also move four times: step 1 writes them, the carry reads and rewrites them, and step 3 reads them. They are twice the input's size, so that is eight passes more.
# - The selective scan reads $u$ and $\Delta$ twice, and writes $y$, which makes five.
# - The convolution makes two.
#
# In bytes per token and channel:

# %%
# NBVAL_CHECK_OUTPUT
moved = {"causal": 4 * 2, "window": 4 * 2, "linear": 4 * 4, "decaying": (6 + 4 * d // 64) * 4, "scan": 5 * 4, "conv": 2 * 4}
print(", ".join(f"{name} {count} B" for name, count in moved.items()))

# %% tags=["remove-input"]
rows = []
for name, count in moved.items():
    floor, taken = count * 8 * 2048 * 1024 / conv.b_copy * 1e6, series(growth, name, "p50_us", batch=8)[2048]
    rows.append([name, duration(floor), duration(taken)])
notes = [f"Batch 8, 2,048 tokens, 1,024 channels. {growth.provenance}."]
notes += [f"B_copy is from {conv.provenance}."] if conv.provenance != growth.provenance else []
page.show(Table(["Layer", "Its bytes at B_copy", "Measured"], rows, notes))

# %% [markdown]
# Decaying attention's bytes alone take longer than the whole of causal attention. Linear attention is the furthest from its floor, so its kernel has the most left to gain.
#
# Linear cost beats quadratic cost only when the sequence is long enough to outweigh such constant factors. Decode is different: it reads the whole state for each token, so there the smaller state wins.

# %% tags=["claim", "remove-cell"]
def claim_bytes_are_a_floor_that_decaying_attention_pays_most_and_linear_is_furthest_from():
    """Decaying attention's bytes alone take longer than the whole of causal attention. Linear attention is the furthest from its floor"""
    growth = chapter.recording("attention.growth")
    conv = chapter.recording("causal_conv.speed")
    moved = {"causal": 8, "window": 8, "linear": 16, "decaying": 56, "scan": 20, "conv": 8}
    floor = {name: count * 8 * 2048 * 1024 / conv.b_copy * 1e6 for name, count in moved.items()}
    taken = {name: series(growth, name, "p50_us", batch=8)[2048] for name in moved}
    assert all(floor[name] < taken[name] for name in moved)
    assert floor["decaying"] > taken["causal"]
    assert max(moved, key=lambda name: taken[name] / floor[name]) == "linear"


# %% [markdown]
# ## Summary
#
# - Without the softmax, the keys and values can be summed into a state of fixed size.
# - A linear recurrence becomes parallel in three steps: reduce each chunk, carry between chunks, and output. The price is a second pass over the input.
# - Mamba's scan cannot use tensor cores, and its nearest limit is its exponentials.
# - Judge decode by the size of the state. Judge prefill by measuring it at the length that you need.

# %% [markdown]
# ## Exercises
#
# **1. One decode step.** Compute decaying attention's output for one token, $o = q\,(\gamma Z + k^\top v) / \sqrt{32}$. A warp owns a head, and `state` holds each head's $32 \times 32$ matrix $Z$. You need not store the new state.

# %% language="cuda"
# // Launch: grid=heads, block=32
# __global__ void decay_step(const float* q, const float* k, const float* v, const float* state, float* out,
#                            float gamma) {
#   const int head = blockIdx.x, column = threadIdx.x;
#   // TODO: form each element of the new state in a register, and multiply it by the query
# }

# %%
kb.grade("decaying.step", decay_step)  # noqa: F821

# %% tags=["remove-input"]
page.solution("decaying.step")

# %% [markdown]
# **2. Reduce and carry.** Compute $h_t = \gamma h_{t-1} + x_t$, with 32 threads that each own a chunk of `size` numbers. The output step is written, but every chunk starts from zero. Add the other two steps. A thread may read only its own chunk from global memory.

# %% language="cuda"
# // Launch: grid=1, block=32
# __global__ void chunked_sum(const float* x, float* out, int size, float gamma) {
#   const int chunk = threadIdx.x;
#   x += chunk * size, out += chunk * size;
#   float state = 0.0f;
#   // TODO: set state to its value just before this chunk
#   for (int t = 0; t < size; ++t) out[t] = state = gamma * state + x[t];
# }

# %%
kb.grade("decaying.chunks", chunked_sum)  # noqa: F821

# %% tags=["remove-input"]
page.solution("decaying.chunks")

# %% [markdown]
# **3. A leak.** This convolution is right for a batch of one. With a larger batch, one user's text affects another's. Delete the TODO line, see where the checker finds the first wrong output, and fix it.

# %%
if find_spec("triton") and find_spec("torch"):
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def mended_kernel(x, weight, bias, y, length, channels, TAPS: tl.constexpr, BLOCK: tl.constexpr):
        token = tl.program_id(0).to(tl.int64)
        c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        acc = tl.load(bias + c, c < channels)
        for k in tl.static_range(TAPS):
            earlier = tl.load(x + (token - k) * channels + c, (c < channels) & (token >= k), other=0.0)
            acc += tl.load(weight + c * TAPS + k, c < channels) * earlier
        tl.store(y + token * channels + c, acc, c < channels)


def mended(x, weight, bias):
    # TODO: keep each sequence to itself
    (batch, length, channels), y = x.shape, torch.empty_like(x)
    grid = (batch * length, triton.cdiv(channels, 1024))
    mended_kernel[grid](x, weight, bias, y, length, channels, TAPS=weight.shape[1], BLOCK=1024)
    return y


kb.grade("causal_conv.mended", mended)

# %% tags=["remove-input"]
page.solution("causal_conv.mended")

# %% [markdown]
# **4. Breaking even.** In decode, an fp32 state is read *and written* for each new token, while a KV cache is only read. Compare this chapter's decaying attention with an INT8 cache of 8 KV heads, in which each key and value has a 4-byte scale. Beyond what length does decaying attention move fewer bytes?

# %% tags=["remove-input"]
matrices, per_token = 2 * H * d * d * 4, 2 * 8 * (d + 4)
page.answer(
    f"The matrices cost {size(matrices)} per step, and the cache {per_token:,} bytes per cached token. "
    f"They are equal at about {round(matrices / per_token, -2):,.0f} tokens. Below that, softmax attention moves less."
)

# %% [markdown]
# ## Further reading
#
# - Gu and Dao's [Mamba repository](https://github.com/state-spaces/mamba) has the authors' selective scan, and links to the paper.
# - [Flash Linear Attention](https://github.com/fla-org/flash-linear-attention) collects GPU kernels for retention and its many successors, each with a link to its paper.
