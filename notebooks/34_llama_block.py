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
# # A Llama block
#
# A language model is one layer repeated a few dozen times. That layer is called a *transformer block*, which has nothing to do with a thread block. By now we have a kernel for every part of it.
#
# Does a sequence of fast kernels make a fast layer? Not by itself. In decode, a whole layer takes less time than many of this book's single kernels, and much of that time is lost *between* the kernels.
#
# By the end of this chapter you will be able to:
#
# - predict the time to the first token, and between tokens, from a model's shape;
# - fuse a layer's small operations into its GEMVs, and overlap one kernel with the next;
# - keep a KV cache that a single CUDA graph can serve at every length;
# - compare fairly with `torch.compile`, and say what batching and quantization will buy.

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
from statistics import median

import numpy as np

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.model import hardware
from kernelbook.figures.roofline import roofline_of
from kernelbook.figures.style import figure3
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.transformers.gpt2.op import GPT2_BLOCK
from kernelbook.kernels.transformers.llama.op import DECODE, LARGE, PREFILL, TOLERANCES, shapes
from kernelbook.drawings import llama as drawings
from kernelbook.nsight.counters import Counters

live = chapter.begin(mode)

# %% [markdown]
# ## One block, two jobs
#
# A Llama block takes a vector $x$ for each token, and adds to it twice. First it adds the result of attention, and then the result of the MLP. The running vector that receives these additions is called the *residual*.
#
# $$h = x + W_\text{out}\,\text{attention}\big(W_\text{qkv}\,\text{norm}(x)\big),$$
#
# $$y = h + W_\text{down}\,\text{SwiGLU}\big(W_\text{gate,up}\,\text{norm}(h)\big).$$
#
# There are four matmuls. $W_\text{qkv}$ stacks the matrices for queries, keys and values, so that one matmul makes all three. $W_\text{gate,up}$ stacks the MLP's first two matrices in the same way.
#
# The norm is [RMSNorm](16_fusion.ipynb). Just before attention, [RoPE](32_serving.ipynb#position-rope) rotates the queries and keys, and the new keys and values are appended to the KV cache.
#
# We take the shape of Llama 3's 8-billion-parameter model, which has 32 such blocks, in bf16. Its hidden size is 4,096, and its MLP is 14,336 wide. It has 32 query heads of dimension $d = 128$, which [share 8 KV heads](29_attention_relatives.ipynb#heads-and-groups).
#
# A user notices two delays. Prefill processes the whole prompt, and sets the *time to first token*. Each decode step then makes one token, and sets the *inter-token latency*.
#
# Both are easy to bound. Each weight does two FLOPs per token, and is read once however many tokens there are. Attention adds $4d$ FLOPs per head for each key that a token sees. Here are an H100's floors for a prompt of 2,048 tokens, and for a decode step with those 2,048 in the cache:

# %%
# NBVAL_CHECK_OUTPUT
hidden, heads, kv_heads, dim, inner, tokens = 4096, 32, 8, 128, 14336, 2048
matrices = {"QKV": (heads + 2 * kv_heads) * dim * hidden, "output": hidden * hidden, "gate and up": 2 * inner * hidden, "down": hidden * inner}
weights, cache, h100 = sum(matrices.values()), 2 * kv_heads * dim * tokens, hardware.GPUS["H100"]

print(f"{weights / 1e6:.0f} million weights; with the cache, {size(2 * (weights + cache))}")
for job, new, seen in (("prefill", tokens, tokens / 2), ("decode", 1, tokens)):
    flops, moved = new * (2 * weights + 4 * heads * dim * seen), 2 * (weights + cache)
    print(f"{job:8} arithmetic {flops / h100.fp16_tensor * 1e6:5.1f} µs, reading {moved / h100.bandwidth * 1e6:.0f} µs")

# %% [markdown]
# The same layer lands at opposite ends of the roofline. Prefill is four large GEMMs, with a little work between them. Decode is one long read, of which 98% is weights, and its arithmetic hardly counts. The two need different kernels, and a single figure for "tokens per second" would describe neither.
#
# ## Decode in six launches
#
# Every kernel has a ramp at the start, while its first loads are on their way, and a tail at the end, while its last blocks finish. DRAM is nearly idle during both. An RMSNorm of one vector is *all* ramp and tail.
#
# [We budgeted](32_serving.ipynb#three-costs) about 4 µs per launch for that. Eager PyTorch makes two dozen launches per step, so its launches alone would cost almost as much as reading the weights. Fusion usually aims to save bytes. In decode, its aim is to remove the boundaries between kernels.
#
# A boundary is needed only where a result depends on the work of many thread blocks. Everything else can go into a GEMV's *prologue*, before its main loop, or its *epilogue*, after it. That leaves six launches.

# %% tags=["remove-input"]
page.show(drawings.launches())

# %% [markdown]
# One CUDA kernel, `gemv_fused`, serves all four matmuls. Its main loop is that of [the GEMV](20_shapes.ipynb#few-rows) in `kernelbook.ops.linear`, and a template argument chooses its epilogue. Each row of the weights makes one output. A thread block owns a few rows, and its threads divide the columns among them.
#
# With a single vector, no weight is reused, so the kernel multiplies on the CUDA cores. A batch of sequences goes to a Triton kernel instead, which has the same epilogues and uses tensor cores.
#
# ### Fusing RMSNorm
#
# RMSNorm seems to need a pass of its own, because its scale depends on all of $x$. But the scale is a single number, so it can be applied after the dot product. With $w$ for a row of weights and $g$ for the norm's learned gains,
#
# $$\sum_k w_k \frac{g_k x_k}{\text{rms}(x)} = \frac{1}{\text{rms}(x)} \sum_k w_k\, g_k x_k.$$
#
# Every thread block reads all of $x$ anyway. So it adds up the squares of $x$ in one more accumulator, and divides by the RMS at the end. Thousands of blocks repeat that work, but a memory-bound kernel has arithmetic to spare. We will come to `pdl_wait` shortly.

# %% tags=["remove-input"]
page.source("include", "gemv.cuh", "dot")

# %% [markdown]
# ### Fusing SwiGLU and RoPE
#
# Each of these combines two outputs of the GEMV. SwiGLU needs a gate and its matching *up* value, whose rows lie half a matrix apart. RoPE needs two values that lie half a head apart.
#
# If a thread block owned neighbouring rows, each row's partner would belong to some other block. So a block takes its rows in *pairs* at the right distance, and has both results when its loop ends. They land in neighbouring lanes, which exchange them with one shuffle.
#
# For example, with a head of dimension 8, `row_of` gives the pairs (0, 4), (1, 5), (2, 6) and (3, 7), and then (8, 12) in the next head. Each row is still contiguous in memory, so no weight has to be rearranged.
#
# The QKV kernel's epilogue also writes the new keys and values straight into the cache.
#
# **Try it.** Make `row_of` return just `i`, so that neighbouring rows are paired. Every row is still computed exactly once. Will the step still be right?

# %% tags=["kernel-ecd40b"] magic_args="transformers/llama/gemv.cu pairs" language="cuda"
# // Rows in the order of their pairs: 0, APART, 1, APART + 1, and so on.
# template <int APART> __device__ __forceinline__ unsigned row_of(unsigned i) {
#   return i / (2 * APART) * (2 * APART) + i / 2 % APART + i % 2 * APART;
# }

# %%
chapter.try_edit(DECODE, "ours", "2048")

# %% tags=["remove-input"]
page.answer("No. The epilogue takes its partner from the neighbouring lane, so RoPE rotates the wrong pairs, and SwiGLU multiplies one gate by another. SwiGLU also stores at its first row's index, which can now be past the end of the output. The emulator reports that.")

# %% tags=["remove-input"]
page.source(DECODE, "gemv.cu", folded=True)
page.source(DECODE, "gemv.py", folded=True)

# %% [markdown]
# ### Attention, and the whole step
#
# With one thread block per KV head, attention would occupy only eight SMs. So we use [split-KV](28_decode.ipynb#rung-2-split-kv). Each thread block handles one slice of a KV head's cache, for the four query heads that share it. A second kernel combines the partial outputs, using their log-sum-exp. A cache of a few hundred tokens is not worth splitting, and saves that launch.
#
# The arithmetic is that of FlashAttention on tensor cores, from the same header. But here each key is used once, like a GEMV's weight. So a warp loads its keys and values straight into registers, with no tile in shared memory.
#
# Here is the step as far as $h$, which takes four of its six launches. Each GEMV is named after its epilogue, so `gemv_residual` is the one that adds the residual. The MLP's two launches complete the step, and you will write them in the third exercise.

# %% tags=["remove-input"]
page.source(DECODE, "ours", "step")
page.source(DECODE, "attend.cu", folded=True)
page.source(DECODE, "kv_cache.py", folded=True)

# %% [markdown]
# ### Starting early
#
# Five boundaries remain, and we cannot fuse them away: each GEMV needs the whole output of the kernel before it. But it does not need that output in order to start loading its *weights*.
#
# Hopper lets us use that fact, with *programmatic dependent launch* (PDL). It has two instructions:
#
# - `griddepcontrol.launch_dependents` gives the next kernel permission to start. Once every block has given it, the next kernel's blocks may start wherever there is room.
# - `griddepcontrol.wait` stops a thread until the earlier kernel has ended and its writes are visible.
#
# Our GEMV gives permission in its first line, with `pdl_launch_dependents`. It then issues the loads of its first weights, and only then waits, in `pdl_wait`. Attention likewise loads its first keys and values, all but the new token's. The gap between kernels is still there, but DRAM now stays busy during it.

# %% tags=["remove-input"]
page.show(drawings.overlap())
page.source(DECODE, "pdl.py", folded=True)

# %% [markdown]
# PDL comes with a rule that nothing enforces. Before its wait, a kernel must write nothing, and must read nothing that a running kernel writes.
#
# That is why a step's first GEMV is launched in the ordinary way: we cannot know that the caller's last kernel was not writing the weights. On older GPUs every launch is ordinary, and the code is otherwise the same.
#
# ### One graph for every length
#
# Python takes longer to launch one of these kernels than the GPU takes to run most of them. [A CUDA graph](10_timelines.ipynb#launch-gaps) solves that, by capturing the launches once and replaying them all in one call.
#
# But a graph also captures each launch's grid and arguments, and every step has one more key than the last. Three choices let one graph serve every length.
#
# - The cache is allocated at its full capacity, so its address never changes. A short sequence wastes the rest. Servers avoid that waste with [a paged cache](36_paged_attention.ipynb#where-the-memory-goes), which we build two chapters on.
# - A sequence's length is not passed as an argument. It is kept in DRAM, where the kernels read it.
# - Attention always has the same grid, and each block works out its slice of the keys from the length.
#
# A `session` holds the cache, the lengths and the graph. As a test, a prompt followed by two decode steps must agree with one longer prompt:

# %%
if live:
    import torch
    from kernelbook.kernels.transformers.llama.model import Weights, session

    qkv, out, gate_up, down = (torch.randn(n, 64, device="cuda") / 8 for n in (128, 64, 128, 64))
    gain, x = torch.ones(64, device="cuda"), torch.randn(1, 6, 64, device="cuda")
    block = session(Weights(gain, qkv, out, gain, gate_up, down), dim=32, capacity=16)
    whole = block.prefill(x)
    block.prefill(x[:, :4])
    for t in (4, 5):
        torch.testing.assert_close(block.step(x[:, t]), whole[:, t], rtol=1e-4, atol=1e-4)

# %% [markdown]
# ### The result
#
# The baselines are the same block in PyTorch, with the same stacked matrices. `torch.compile` fuses the small operations. In its *reduce-overhead* mode it also replays a graph, and in *max-autotune* it generates and tunes the matmuls too.
#
# We give all the baselines an advantage. They are told the cache's length beforehand, so they need no mask, and can use the fastest attention. If you run live, the next cell is the chapter's slowest, because of the tuning.

# %%
step = chapter.measure("llama_decode.step")

# %% tags=["remove-input"]
page.source(DECODE, "launch.py", "baseline", folded=True)
page.show(figures.ladder(step, "2048", "A decode step: batch 1, 2,048 cached"))
ours, in_turn, floor = step.best("2048"), step["2048", "in_turn"], step.best("2048").least_bytes / step.b_copy * 1e6
page.say(
    f"At $B_\\text{{copy}}$ the bytes take {duration(floor)}. Our launches take {duration(in_turn.p50)} one after another, and "
    f"{duration(step['2048', 'ours'].p50)} with PDL, or {duration(step['2048', 'graphed'].p50)} in a graph. The best of PyTorch is {step.library('2048').title}, at {duration(step.library('2048').p50)}."
)
page.say(
    f"We budgeted 4 µs per launch. Charge all the time beyond {duration(floor)} to the launches, and eager PyTorch's two dozen cost {(step['2048', 'eager'].p50 - floor) / 24:.1f} µs each. "
    f"Our six cost {(in_turn.p50 - floor) / 6:.1f} µs each, or {(step['2048', 'ours'].p50 - floor) / 6:.1f} µs with PDL."
)

# %% [markdown]
# Max-autotune's time depends on what its tuner happens to choose, so our lead over it can vary. How close we come to the time at $B_\text{copy}$ is the more reliable measure.
#
# Nsight runs each launch alone, with empty caches, so it shows what each would cost with no help from its neighbours.

# %% tags=["remove-input"]
profiled = step.profiled
launches = [Counters([launch]) for launch in profiled["2048", "in_turn"].counters.launches]
counts = {"QKV": matrices["QKV"], "attention": cache, "merge": 0, **matrices}
rows = [
    [name, size(2 * count), size(launch["dram_read_bytes"]), duration(launch["nanoseconds"] / 1000), f"{launch['dram_percent']:.0f}%"]
    for (name, count), launch in zip(counts.items(), launches, strict=True)
]
page.show(Table(["Launch", "Bytes by hand", "Read from DRAM", "Time", "DRAM busy"], rows, [f"{profiled.provenance}."]))
page.screenshot(
    "llama_decode.step", "2048", "in_turn", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the largest GEMV. Memory throughput is far above compute throughput.",
)  # fmt: skip

# %% [markdown]
# Each GEMV reads its weights once, as predicted. All four are the same kernel, yet the largest keeps DRAM busiest and the two small ones least. That is because the ramp and the tail take about the same time, however much lies between them. The screenshot is of the largest GEMV.
#
# Attention and the merge are the worst. Together they read 2% of the bytes, and take a far larger fraction of the time. PDL uses that idle time to load the next GEMV's weights.

# %% tags=["claim", "remove-cell"]
def profiled_launches():
    found = chapter.recording("llama_decode.step")["2048", "in_turn"].counters.launches
    names = "qkv", "attention", "merge", "out", "gate_up", "down"
    return {name: Counters([launch]) for name, launch in zip(names, found, strict=True)}


def claim_overlap_shortens_the_step():
    """PDL uses that idle time to load the next GEMV's weights."""
    step = chapter.recording("llama_decode.step")
    assert step["2048", "ours"].p50 < 0.98 * step["2048", "in_turn"].p50


def claim_each_gemv_reads_its_weights_once():
    """Each GEMV reads its weights once, as predicted."""
    launches = profiled_launches()
    matrices = shapes(**{key: value for key, value in LARGE.items() if key != "dtype"})
    for name, (n, k) in zip(("qkv", "out", "gate_up", "down"), matrices, strict=True):
        assert launches[name]["dram_read_bytes"] == chapter.approx(2 * n * k, rel=0.02)


def claim_the_largest_gemv_keeps_dram_busiest_and_attention_is_worse_than_any():
    """keeps DRAM busiest and the two small ones least
    Attention and the merge are the worst
    """
    launches = profiled_launches()
    order = sorted(launches, key=lambda name: launches[name]["dram_percent"])
    assert (order[:2], order[4:]) == (["merge", "attention"], ["down", "gate_up"])
    total = sum(launch["nanoseconds"] for launch in launches.values())
    assert launches["attention"]["nanoseconds"] + launches["merge"]["nanoseconds"] > 0.05 * total


# %% [markdown]
# ## Prefill
#
# Prefill's launches are long, and most of its time is in the four GEMMs. **For those we call cuBLAS**, as PyTorch does, and let it add the residuals. Between them go our own RMSNorm, attention and SwiGLU, and one kernel that applies RoPE and fills the cache.

# %%
prompt = chapter.measure("llama_prefill.prompt")

# %% tags=["remove-input"]
page.source(PREFILL, "ours", "prompt")
page.show(figures.ladder(prompt, "2048", "A prefill: batch 1, 2,048 tokens"))
result = prompt["2048", "ours"]
page.say(
    f"Ours takes {duration(result.p50)}, which is {prompt['2048', 'compiled'].p50 / result.p50:.2f}× the speed of `torch.compile` "
    f"and {prompt['2048', 'eager'].p50 / result.p50:.2f}× that of eager PyTorch. At this GPU's peak the arithmetic would take {duration(result.flops / prompt.roofs.peak * 1e6)}."
)

# %% [markdown]
# Most of the gain over eager PyTorch comes from fusing the elementwise work, which the compiler does as well as we do. With the same GEMMs on both sides, there is little left to win.

# %% tags=["claim", "remove-cell"]
def claim_the_compiler_gains_about_as_much_in_prefill_as_we_do():
    """fusing the elementwise work, which the compiler does as well as we do"""
    prompt = chapter.recording("llama_prefill.prompt")
    eager, compiled, ours = (prompt["2048", name].p50 for name in ("eager", "compiled", "ours"))
    assert eager - compiled > 0.7 * (eager - ours) > 0


# %% [markdown]
# ## What the caller sees
#
# The book's timer hides the host's work, because its purpose is to judge kernels. A user waits for the host too. So we also time each version by the host's clock, from the call until the result is ready.
#
# The tables show two more things. *Peak memory* is the most that a version allocates beyond the weights, the cache and the input. A *graph break* is a place where `torch.compile` meets Python that it cannot trace, and must split the compiled code in two.

# %%
latency = chapter.measure("llama_decode.latency")

# %% tags=["remove-input"]
titles = {"eager": "PyTorch, eager", "compiled": "torch.compile", "eager_graph": "eager, in a graph", "graphed": "ours, in a graph"}
for phase, count, heading in (("prefill", latency.data["tokens"], "First token"), ("decode", 1, "Next token")):
    rows = []
    for name, found in latency.data[phase].items():
        p50, p95 = np.percentile(found["samples_us"], [50, 95])
        rows.append([titles.get(name, name.replace("_", "-")), f"{p50:,.0f} ({p95:,.0f})", figure3(count / p50 * 1e6), size(found["peak_bytes"]), len(found["kernels"])])
    lengths = f"A prompt of {count:,} tokens, into an empty cache" if phase == "prefill" else f"One token, with {latency.data['tokens']:,} cached"
    note = f"{lengths}; one block, batch 1. Graph breaks under torch.compile: {latency.data['graph_breaks'][phase]}. {latency.provenance}."
    page.show(Table([heading, "p50 (p95), µs", "Tokens/s", "Peak memory", "Kernels"], rows, [note]))

# %% [markdown]
# There are no graph breaks, so the compiler saw the whole block.
#
# Now look at our decode step *without* its CUDA graph. The kernels are the same, yet it loses to both compiled versions, because the GPU spends most of its time waiting for Python. Eager PyTorch suffers likewise. Without the graph, faster kernels would make no difference to this table.

# %% tags=["claim", "remove-cell"]
def claim_without_a_graph_the_host_is_the_limit():
    """it loses to both compiled versions, because the GPU spends most of its time waiting for Python. Eager PyTorch suffers likewise."""
    latency = chapter.recording("llama_decode.latency")
    wall = {name: median(found["samples_us"]) for name, found in latency.data["decode"].items()}
    for plain, graphed in (("eager", "eager_graph"), ("ours", "graphed")):
        assert wall[plain] > 2 * wall[graphed]
    assert wall["ours"] > max(wall["reduce_overhead"], wall["max_autotune"])
    assert min(wall, key=wall.get) == "graphed"


def claim_a_step_is_six_kernels_and_the_compiler_saw_the_whole_block():
    """There are no graph breaks, so the compiler saw the whole block."""
    latency = chapter.recording("llama_decode.latency")
    assert len(latency.data["decode"]["graphed"]["kernels"]) == 6
    assert len(latency.data["decode"]["eager"]["kernels"]) == chapter.approx(24, abs=2)
    assert latency.data["graph_breaks"] == {"prefill": 0, "decode": 0}


# %% [markdown]
# In the first table, **this block's prefill loses** to `torch.compile`, and even to eager PyTorch, although our kernels take the least GPU time.
#
# The difference is all on the host. Our prefill has no graph, since each length of prompt would need its own. And the book's launchers check their arguments in Python on every call.
#
# The next chapter removes that cost. Its model [pads a prompt to one of a few lengths](35_language_model.ipynb#a-graph-for-the-prompt), and captures a graph for each. After a prompt as long as this one, [its first token comes sooner](35_language_model.ipynb#the-first-token) than that of `torch.compile`.
#
# Bear in mind that times by the host's clock depend on the CPU, and on what else it is doing. They vary far more than a kernel's time does.

# %% tags=["claim", "remove-cell"]
def claim_our_prefill_wins_on_the_gpu_and_loses_by_the_hosts_clock():
    """to `torch.compile`, and even to eager PyTorch, although our kernels take the least GPU time."""
    latency = chapter.recording("llama_decode.latency")
    prompt = chapter.recording("llama_prefill.prompt")
    wall = {name: median(found["samples_us"]) for name, found in latency.data["prefill"].items()}
    assert min(wall, key=lambda name: prompt["2048", name].p50) == "ours"
    assert wall["ours"] > 1.05 * max(wall["compiled"], wall["eager"])


def claim_the_whole_model_wins_on_the_first_token():
    """After a prompt as long as this one, [its first token comes sooner]"""
    times = chapter.recording("language_model.1b").data["cases"]["2048+1"]["times"]
    assert min(times, key=lambda name: median(times[name]["first_us"])) == "ours"


# %% [markdown]
# These figures are for one block. A model with 32 blocks takes about 32 times as long on the GPU. It [captures them all in one graph](35_language_model.ipynb#one-graph-per-token), so it pays for the host only once per token.
#
# ## Moving along the roofline
#
# Decode now runs at the speed of memory, so a better kernel cannot help much. We need more tokens per byte, and there are two ways to get them.
#
# **Batching** sends several sequences through the weights together. The GEMVs become skinny GEMMs on tensor cores, and RMSNorm goes back to a launch of its own. The weights are read once for the whole batch, but each sequence brings its own KV cache.
#
# **Quantization** stores each weight in INT8. Each row has one fp32 scale, which the epilogue applies to the fp32 accumulator. The row's weight of largest magnitude becomes ±127 and the rest are rounded to nearest, so nothing saturates. There is no zero point, and the scale adds only four bytes to a row of thousands.
#
# We can predict both. A step reads the weights once, reads every sequence's cache, and makes one token per sequence. On an H100, by batch size × cached tokens:

# %%
# NBVAL_CHECK_OUTPUT
choices = {"1x2048": (1, 2048, 2), "1x2048 int8": (1, 2048, 1), "8x2048": (8, 2048, 2), "8x2048 int8": (8, 2048, 1), "8x16384": (8, 16384, 2), "64x128": (64, 128, 2)}
for case, (batch, cached, weight_bytes) in choices.items():
    moved, flops = weight_bytes * weights + batch * 4 * kv_heads * dim * cached, batch * (2 * weights + 4 * heads * dim * cached)
    print(f"{case:12} {flops / moved:4.1f} FLOP/byte, at most {batch * h100.bandwidth / moved:7,.0f} tokens/s")

# %%
decodes = chapter.measure("llama_decode.sizes")

# %% tags=["remove-input"]
def label(case):
    batch, length, *rest = case.replace("x", " ").split()
    return ", ".join([f"{batch} × {int(length):,}", *rest]).replace("int8", "INT8")


page.show(roofline_of(decodes, [(label(case), decodes[case, "ours"]) for case in choices], "Decode, by batch × cached tokens"))
rows = [
    [label(case), duration(decodes[case, "ours"].p50), figure3(batch / decodes[case, "ours"].p50 * 1e6), f"{decodes.copy_share(case):.0%}"]
    for case, (batch, _, _) in choices.items()
]
page.show(Table(["Batch × cached", "Step", "Tokens/s", "Of B_copy"], rows, [f"GPU time, for one block. {decodes.provenance}."]))

# %% [markdown]
# Batching and quantization both move the point up the slope, and neither reaches the ridge. The two help different people, though.
#
# - Batching raises the GPU's throughput, while each user waits a little *longer*.
# - Quantization shortens the wait itself, but half the bytes do not give half the time. The cache and the kernel boundaries stay as they were, and every weight must now be converted from an integer.
# - A long cache erodes the gain from batching. At 16,384 tokens, eight caches outweigh the weights, and the point slides back down. It is then the cache that needs quantizing.

# %% tags=["claim", "remove-cell"]
def claim_a_long_context_undoes_a_batch():
    """eight caches outweigh the weights, and the point slides back down"""
    sizes = chapter.recording("llama_decode.sizes")
    short, long = sizes["8x2048", "ours"], sizes["8x16384", "ours"]
    assert long.least_bytes > 2 * sizes["1x1", "ours"].least_bytes
    assert long.intensity < short.intensity and long.flop_rate < short.flop_rate


# %% [markdown]
# In the last column, every batched or INT8 step is further from $B_\text{copy}$ than the bf16 step for one sequence.

# %% tags=["claim", "remove-cell"]
def claim_batching_raises_throughput_and_quantizing_cuts_latency():
    """Batching and quantization both move the point up the slope, and neither reaches the ridge.
    each user waits a little *longer*
    half the bytes do not give half the time
    every batched or INT8 step is further from
    """
    sizes = chapter.recording("llama_decode.sizes")
    one, eight, int8 = (sizes[case, "ours"] for case in ("1x2048", "8x2048", "1x2048 int8"))
    assert one.p50 < eight.p50 < 1.5 * one.p50
    assert 0.5 * one.p50 < int8.p50 < 0.8 * one.p50
    assert max(sizes.copy_share(case) for case in ("1x2048 int8", "8x2048", "8x2048 int8", "8x16384", "64x128")) < sizes.copy_share("1x2048")
    assert all(sizes[case, "ours"].intensity < sizes.roofs.ridge for case in sizes.cases)


# %% [markdown]
# The folded tables have every size that we timed, against eager PyTorch with its host time hidden. The *small* block has a hidden size of 1,024.

# %% tags=["remove-input"]
for job, heading, run in (("decode", "Batch × cached", decodes), ("prefill", "Batch × tokens", chapter.recording("llama_prefill.sizes"))):
    rows = [
        [label(case), duration(run[case, "ours"].p50), duration(run[case, "ours"].p95), f"{run.versus(case):.2f}×"]
        for case in run.cases
        if "int8" not in case
    ]
    table = Table([heading, "p50", "p95", "Speed against eager"], rows, [f"{run.provenance}."])
    page.say(f"<details><summary>Every size of {job}</summary>\n\n{table.markdown()}\n\n</details>")

# %% [markdown]
# ## Is it the same block?
#
# A reference that we wrote ourselves could share our misreading of the model. RoPE alone has two conventions: one pairs neighbouring elements, and the other pairs elements half a head apart. The wrong one gives perfectly plausible numbers.
#
# So the tests also build a layer with Hugging Face's `transformers` library, and take its weights with `Weights.of_layer`. Our prefill and decode must reproduce its output.
#
# Those tests include an odd number of heads, and a batch whose prompts are padded to one length. Padding at the end needs no mask of its own, because the causal mask already hides it from every real token.

# %% tags=["remove-input"]
page.say(
    f"An output passes if its error is at most tolerance × (|reference| + RMS of the output). The tolerance is {TOLERANCES['float32']:.5f} in fp32, {TOLERANCES['float16']:g} in fp16 and "
    f"{TOLERANCES['bfloat16']:g} in bf16. The timed decode step used {ours.entry['worst_share_of_tolerance']:.0%} of that, and eager PyTorch "
    f"{step['2048', 'eager'].entry['worst_share_of_tolerance']:.0%}."
)

# %% [markdown]
# INT8 weights are tested twice. The kernels must meet those same tolerances on the quantized weights. And quantization must change the block's update to $x$ very little: on random weights, the cosine similarity must be at least 0.999. [The next chapter](35_language_model.ipynb#what-quantization-costs) measures what it does to a trained model's predictions.
#
# ### GPT-2's block
#
# The older GPT-2 has the same structure, but with LayerNorm, biases and GELU, and no RoPE. So we assemble it from the same parts, with the same cache and graph. [A later chapter](42_training_step.ipynb) trains a whole GPT-2.
#
# It is small enough to test with trained weights, which have outliers that random weights lack. The tests download DistilGPT2 and run a sentence through one of its blocks, in fp32 on the CPU if there is no GPU.
#
# You can check your own kernels against both blocks, as the operations `gpt2_block` and `llama_block`. Each takes one sequence in fp32, with the weights in one flat vector. In that form, GPT-2's has no causal mask.

# %%
llama, gpt2 = chapter.measure_together("llama_block.speed", "gpt2_block.speed")

# %% tags=["remove-input"]
page.source(GPT2_BLOCK, "ours", folded=True)
rows = [
    [name, f"{run.arguments('catalogue')['seq_len']:,}", duration(run.best("catalogue").p50), f"{run.versus('catalogue'):.2f}×"]
    for name, run in (("GPT-2, hidden size 768", gpt2), ("Llama, hidden size 512", llama))
]
page.show(Table(["Block", "Tokens", "Time", "Speed against eager"], rows, list(dict.fromkeys(f"{run.provenance}." for run in (gpt2, llama)))))

# %% [markdown]
# ## Summary
#
# - Prefill is compute-bound, and decode is bound by reading the weights. Report them separately.
# - In decode, fuse to remove kernel boundaries. A norm's scale can be applied after a GEMV, and rows can be paired to suit an epilogue.
# - With programmatic dependent launch, a kernel loads its weights while the kernel before it is finishing.
# - Keep lengths on the device and addresses fixed, and one CUDA graph serves every step. Without a graph the host can be the limit, even in a prefill.
# - Batching raises throughput, quantization cuts latency, and a long cache erodes both gains.
#
# [The next chapter](35_language_model.ipynb) stacks these blocks into a whole model, loads trained weights, and has it answer a question.

# %% [markdown]
# ## Exercises
#
# **1. A SwiGLU epilogue.** `w` has `inner` gate rows, followed by `inner` up rows. Each warp makes one output, $\operatorname{silu}(\text{gate}) \times \text{up}$, where $\operatorname{silu}(z) = z / (1 + e^{-z})$.

# %% language="cuda"
# // Launch: grid=inner, block=32
# __global__ void swiglu_gemv(const float* x, const float* w, float* out, int inner, int hidden) {
#   const int row = blockIdx.x;
#   // TODO: two dot products, and then silu(gate) * up
# }

# %%
kb.grade("llama.swiglu_gemv", swiglu_gemv)  # noqa: F821

# %% tags=["remove-input"]
page.solution("llama.swiglu_gemv")

# %% [markdown]
# **2. LayerNorm inside a GEMV.** Our GPT-2 step gives each LayerNorm a launch. Fuse it into the GEMV instead, as we fused RMSNorm. Here LayerNorm maps $x_k$ to $g_k (x_k - \mu) / \sqrt{v + 10^{-5}}$, where $\mu$ and $v$ are the mean and variance of $x$. Start on paper, by moving $\mu$ and $v$ out of the dot product. The warp may read each input only once.

# %% language="cuda"
# // Launch: grid=rows, block=32
# __global__ void norm_gemv(const float* x, const float* gain, const float* w, float* out, int hidden) {
#   const int row = blockIdx.x;
#   // TODO: out[row] is the dot product of row `row` of w with LayerNorm(x), in one pass over x
# }

# %%
kb.grade("llama.norm_gemv", norm_gemv)  # noqa: F821

# %% tags=["remove-input"]
page.solution("llama.norm_gemv")

# %% [markdown]
# **3. The second half.** This decode step stops after attention. Finish it with two more launches, which compute [the block's second equation](#one-block-two-jobs). `gemv_swiglu(x, layer, pdl, gain, eps)` is a GEMV with RMSNorm before it and SwiGLU after it. The MLP's norm has the gains `w.norm2`. Take care over which vector is the residual.

# %%
def second_half(x, *rest):
    from kernelbook.kernels.transformers.llama.gemv import gemv_residual, gemv_swiglu, qkv_rope  # noqa: F401
    from kernelbook.kernels.transformers.llama.kv_cache import Cache, attend_to_cache
    from kernelbook.kernels.transformers.llama.model import Weights

    kv, w = Cache(*rest[:5]), Weights(*rest[5:])
    if not len(x):
        return x, kv.keys, kv.values
    layers = w.linears()  # QKV, output, gate and up, down
    q = qkv_rope(x, layers[0], kv, True, w.norm1, w.eps)
    h = gemv_residual(attend_to_cache(q, kv, True), layers[1], True, residual=x)
    # TODO: the MLP, and its residual
    return h, kv.keys, kv.values


kb.grade("llama_decode.second_half", second_half)

# %% tags=["remove-input"]
page.solution("llama_decode.second_half")

# %% [markdown]
# **4. The limit of batching.** With 2,048 tokens in each cache, how large a batch brings decode to the H100's ridge point?

# %% tags=["remove-input"]
limit = (2 * weights + 4 * heads * dim * tokens) / (2 * cache)
page.answer(
    f"None does. As the batch grows the weights cease to matter, and the intensity approaches one sequence's FLOPs over its cache's bytes. "
    f"That is {limit:.0f} FLOP/byte, and the ridge is at {h100.fp16_tensor / h100.bandwidth:.0f}. "
    "The matmuls do become compute-bound, but attention stays memory-bound however many sequences there are."
)

# %% [markdown]
# ## Further reading
#
# - PyTorch's [gpt-fast](https://github.com/pytorch-labs/gpt-fast) runs whole Llama models with `torch.compile` and quantized weights, and reports the bandwidth that each reaches.
# - NVIDIA's CUDA programming guide, on [programmatic dependent launch](https://docs.nvidia.com/cuda/cuda-programming-guide/04-special-topics/programmatic-dependent-launch.html).
