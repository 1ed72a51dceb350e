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
# # The last microseconds
#
# [Our language model](35_language_model.ipynb) reads 2.47 GB for each token of Llama-3.2-1B, in dozens of short kernels. One long kernel could read those bytes in less time than the token takes. Where does the rest of the time go, and how much of it can we get back?
#
# By the end of this chapter you will be able to:
#
# - account for every microsecond of a token, from a timeline;
# - say which loss a graph, fusion and dependent launch each remove, and which they leave;
# - pass results between blocks inside one kernel, with no fence and no grid barrier;
# - keep DRAM busy while those blocks wait, and choose how many copies to have in flight.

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

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.drawings import last_microseconds as drawings
from kernelbook.drawings.last_microseconds import account, floor_us, phases_us, spans, token_us, waiting_us, waits_us, weights_us, work_us
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B
from kernelbook.kernels.transformers.megakernel.op import TOKEN
from kernelbook.model import hardware

live = chapter.begin(mode)

# %% [markdown]
# ## Accounting for a token
#
# Start with the *floor*: the time that it takes just to read the bytes. We measure it by running [our fastest sum](12_reduction.ipynb) over as many bytes as a token needs. Any time above the floor is time in which DRAM had too little to do. Such a stretch of time is called a *bubble*.
#
# The experiment generates 128 tokens after a prompt of 32, in bf16, with random weights in Llama-3.2-1B's shape. It times them by the host's clock, sampling included. It does that for six versions of the model, each with one more remedy than the last, and records [a timeline](10_timelines.ipynb) of each.

# %%
steps = chapter.measure("megakernel.steps")

# %% tags=["remove-input"]
page.say(
    f"The floor is {duration(floor_us(steps))}, for {size(steps.data['bytes'])}. In its plainest form the model has a kernel for each operation, "
    f"which makes {len(spans(steps, 'eager'))} launches per token. Launched one by one from Python, they take {duration(token_us(steps, 'eager'))}."
)

# %% [markdown]
# That is many times the floor, and it tells us about Python and nothing about the GPU. [A CUDA graph](35_language_model.ipynb#one-graph-per-token) replays all the launches in one call.
#
# Even then the GPU stops between tokens, if the host waits for one token before it launches the next graph. But the next step reads its token from the GPU's memory, so the host need not have seen it. It can *run ahead*, and launch step $n + 1$ before it waits for token $n$. The price is one wasted step, after the token that ends the reply.

# %% tags=["remove-input"]
page.say(f"In a graph a token takes {token_us(steps, 'graph'):,.0f} µs, and running ahead saves another {token_us(steps, 'graph') - token_us(steps, 'ahead'):.0f} µs.")

# %% tags=["claim", "remove-cell"]
def claim_the_host_is_the_first_loss():
    """That is many times the floor
    running ahead saves another
    """
    steps = chapter.recording("megakernel.steps")
    assert token_us(steps, "eager") > 5 * floor_us(steps) and token_us(steps, "ahead") < token_us(steps, "graph")


# %% [markdown]
# Now the host is out of the way, and the timeline is worth reading. Every microsecond of it belongs to a GEMV, to some other kernel, or to no kernel. The GEMVs read nearly all the bytes, so we subtract the floor from their time, and list what is left as their *ramps and tails*.

# %% tags=["remove-input"]
columns = {"ahead": "Unfused", "fused": "Fused"}
parts = {step: account(steps, step) for step in columns}
rows = [[part, *(f"{parts[step][part]:.0f}" for step in columns)] for part in parts["ahead"]]
rows.append(["The whole timeline", *(f"{sum(parts[step].values()):,.0f}" for step in columns)])
rows.append(["A token, with no profiler", *(f"{token_us(steps, step):,.0f}" for step in columns)])
note = "The timeline is of one token under a profiler, and is a little longer than a token by the host's clock."
page.show(Table(["µs", *columns.values()], rows, [note, f"{steps.provenance}."]))

# %% [markdown]
# Read the unfused column. The gaps between kernels are the smallest loss, although they are the only one that *looks* idle on a timeline. Most of the bubbles are inside kernels.
#
# **Small kernels**, such as a norm or an addition, take a microsecond or two each and read next to nothing. In the second column they are [fused into the GEMVs](34_llama_block.ipynb#decode-in-six-launches), and of a layer's small kernels only attention remains. Fewer kernels also have fewer gaps.
#
# **Ramps and tails** are the two ends of each GEMV. At the start, no load has come back yet. At the end, the last few blocks are too few to keep DRAM busy. Fusion makes this row larger, since the GEMVs now do the small kernels' work too, and we count that time here. So part of fusion's gain is lost again.

# %% tags=["claim", "remove-cell"]
def claim_most_bubbles_are_inside_kernels():
    """The gaps between kernels are the smallest loss
    Most of the bubbles are inside kernels.
    Fewer kernels also have fewer gaps.
    Fusion makes this row larger
    a little longer than a token by the host's clock
    """
    steps = chapter.recording("megakernel.steps")
    unfused, fused = (account(steps, step) for step in ("ahead", "fused"))
    ramps, small, gaps = list(unfused)[1:]
    assert min(unfused, key=unfused.get) == gaps and unfused[ramps] + unfused[small] > 4 * unfused[gaps]
    assert fused[small] < 0.5 * unfused[small] and fused[gaps] < unfused[gaps] and fused[ramps] > unfused[ramps]
    assert all(1 < sum(account(steps, step).values()) / token_us(steps, step) < 1.03 for step in ("ahead", "fused"))


# %% [markdown]
# The remedy for a ramp is to overlap it with the tail before it, by [programmatic dependent launch](34_llama_block.ipynb#starting-early) (PDL). Here is one layer before fusion, after it, and with PDL. The cache is short, so attention is one kernel, with no merge. With PDL the kernels overlap, so each has a line of its own, and the first ones start before the previous layer has ended.

# %% tags=["remove-input"]
page.show(drawings.layer_timelines(steps))
page.say(f"With PDL a token takes {duration(token_us(steps, 'pdl'))}, which is still {token_us(steps, 'pdl') - floor_us(steps):.0f} µs above the floor.")

# %% [markdown]
# PDL removes more than half of the loss that fusion left, but it cannot remove it all. A kernel that has started early is mostly waiting. It loads its first weights into registers, and then it has nowhere to put more. It cannot even start until the kernel before has left it room on an SM.

# %% tags=["claim", "remove-cell"]
def claim_pdl_removes_most_of_what_is_left():
    """PDL removes more than half of the loss that fusion left, but it cannot remove it all."""
    steps = chapter.recording("megakernel.steps")
    assert 0.2 < (token_us(steps, "pdl") - floor_us(steps)) / (token_us(steps, "fused") - floor_us(steps)) < 0.5


# %% [markdown]
# ## One kernel for the whole token
#
# A layer has up to six *dependencies*: places where a block needs results from other blocks before it can go on. There is one before each of the four GEMVs, one before attention, and one before attention's splits are merged. Fusion cannot remove them. Every block of a GEMV needs the whole input vector, of which each block before it made only a piece.
#
# But look at what depends on what. The vectors are a few kilobytes, and each depends on the one before it. The weights are 122 MB per layer, and they depend on nothing. Their addresses are all known before the token begins. Only the arithmetic has to wait. The loads never do, as long as there is somewhere to put them.
#
# So we launch one [persistent kernel](19_warp_specialization.ipynb#rung-8-persistent-blocks) for the whole token, with at most one block per SM. (On an H100's 132 SMs we launch 128, which divide the rows evenly.) A kernel that holds a whole model like this is called a *megakernel*. Each block owns a fixed set of the rows of every matrix, and a slice of the KV cache.
#
# Inside a block, the warps [specialize](19_warp_specialization.ipynb#rung-7-warp-specialization), as in our GEMM. A *producer* warp copies the block's rows into a pipeline in shared memory, one matrix after another, and pays no attention to layers. Eight *consumer* warps wait for each input vector, and then work through the stages that have piled up meanwhile.

# %% tags=["remove-input"]
page.show(drawings.block())

# %% [markdown]
# ### A prediction
#
# How long a wait can the pipeline hide? It fills at the SM's share of DRAM's bandwidth. Suppose that it is empty when the consumers begin to wait. Then DRAM stays busy for
#
# $$t = \frac{\text{stages} \times \text{bytes per stage}}{\text{bandwidth} / \text{SMs}}.$$
#
# Our pipeline has 24 stages of 8 KiB, which take most of an SM's shared memory. The cell uses the datasheet's bandwidth, so its token is a little quicker than the measured floor. A token reads 16 layers, and then the head that makes the logits.

# %%
# NBVAL_CHECK_OUTPUT
h100, stages, stage_bytes = hardware.GPUS["H100"], 24, 8192
per_sm = h100.bandwidth / h100.sms / 1e6  # bytes per µs
print(f"an SM's share of DRAM is {per_sm / 1e3:.1f} kB per µs, so the pipeline holds {stages * stage_bytes / per_sm:.1f} µs")
print(f"a layer takes at least {LLAMA_1B.layer_bytes() / h100.bandwidth * 1e6:.1f} µs, and a token {LLAMA_1B.token_bytes(96) / h100.bandwidth * 1e6:.0f} µs")

# %% [markdown]
# A dependency is a store to L2 and a load from it, so let us guess 2 µs. The pipeline easily hides one such wait. The trouble is that five of the six come close together, around attention, and add up to 10 µs. Between them the consumers use up only two small matrices, QKV and the output projection, which frees few stages.
#
# The figure simulates one block. Its DRAM fills a stage in a third of a microsecond, and its consumers empty one four times as fast. Raise the number of stages until the bubbles close. Then make each dependency slower, and watch them open again.

# %% tags=["remove-input"]
page.play("run_ahead")

# %% [markdown]
# With 24 stages and 2 µs per dependency, the simulation has no bubble at all. So we predict a token at the floor, on two conditions: the dependencies must be that quick, and the consumers must be several times as fast as DRAM.

# %% tags=["claim", "remove-cell"]
def claim_the_model_has_no_bubble():
    """With 24 stages and 2 µs per dependency, the simulation has no bubble at all."""
    from kernelbook.drawings.play.run_ahead import FILL_US, simulate

    used = simulate(24, 2).used
    assert used[-1] == chapter.approx(len(used) * FILL_US) and simulate(16, 2).used[-1] > used[-1] + 0.5
    assert len(used) * 8192 * 132 == chapter.approx(LLAMA_1B.layer_bytes(), rel=0.01)


# %% [markdown]
# ### The producer
#
# Only one thread of the producer warp does anything. It uses `cp.async.bulk`, the form of [TMA](18_tma_wgmma.ipynb) that copies a plain run of bytes. A piece of a row is such a run, so no tensor map is needed.
#
# A stage holds up to 2,048 columns of two rows. The two are [a pair](34_llama_block.ipynb#fusing-swiglu-and-rope) that the epilogue needs together, such as SwiGLU's gate and up rows. The cached keys and values of earlier tokens depend on nothing either, so they go through the same stages. We will come back to `in_flight`.

# %% tags=["remove-input"]
page.source(TOKEN, "persistent", "producer")

# %% [markdown]
# ### Flags that travel with the data
#
# How does a block know that a vector is ready? The usual way is a *grid barrier*. Each block stores its results, executes a fence, and adds one to a counter. It polls the counter until all have arrived, and then loads the vector. That is four trips to L2, one after another: the fence waits for the stores, and then come the add, the poll and the load.
#
# We can do it in two, a store and a load. A store of 32 bits arrives whole or not at all. So let the last bit of each fp32 number be a *flag* that says "this is new". A reader polls the vector itself, and when it sees the flag it already has the value. No fence is needed, because there are no two accesses to keep in order. [The scan's look-back](13_scan.ipynb#rung-6-decoupled-look-back) packs a status with its sum for the same reason.
#
# For example, 1.5 is `0x3FC00000`. With its flag set it is stored as `0x3FC00001`, and the reader clears the bit again. A bf16 or fp16 number, widened to fp32, always has a zero there, so it loses nothing.
#
# We will call such a number with its flag a *word*. The next layer stores its vector in the same words, and clearing the flags would be one more dependency. Instead the flag *alternates*, like [an mbarrier's parity](19_warp_specialization.ipynb#which-parity). If this layer waits for a 1, the next waits for a 0.

# %% tags=["remove-input"]
page.source("include", "flagged.cuh", "flags")

# %% [markdown]
# Two things must hold, or a block will wait for ever.
#
# First, no word may be rewritten while a slow block has yet to read it. The slow block would miss its flag. Could a fast block overwrite the MLP's input with the next layer's? To get that far, it needs the whole of this MLP's output. Every block writes part of that output, and only after reading the input. So by then, every block has finished with the old words.
#
# Second, every block must be running. Suppose that block A waits for block B, which has not started for lack of a free SM. A never ends, so B never starts. A *cooperative launch* is CUDA's promise that all the blocks of a grid are resident at once. If they cannot be, the launch fails instead of hanging.
#
# ### The consumers
#
# Here are the layers, as the consumers see them. `w` is the workspace in global memory, which has separate words for each vector. `collect` waits for a vector and puts it in shared memory. Every block has the whole vector then, so each computes RMSNorm for itself. `gemv` multiplies by whichever matrix comes next in the pipeline, and its epilogue publishes the results. `attend` and `merge` are the two halves of [split-KV](28_decode.ipynb#rung-2-split-kv). A short cache is not split (`whole` in the code): one block takes each KV head, and there is no merge to wait for. The vector `x` has a flag of its own, because the embedding writes it one extra time.
#
# **Try it.** Delete the last statement, `flag ^= 1`, so that the second layer looks for the same flag as the first. Will the kernel hang, or give a wrong answer, or neither?

# %% tags=["kernel-01e639"] magic_args="transformers/megakernel/01_persistent.cu layers" language="cuda"
# for (const Layer& layer : smem.layers) {
#   collect<HIDDEN, true>(smem.x, w.x, x_flag, layer.norm1);
#   gemv<HIDDEN>(QKV, [&](int pair, float a, float b) { rope_and_append(layer, pair, a, b, flag); });
#   attend(flag);
#   if (!whole) merge(flag);
#   collect<WIDTH>(smem.x, w.heads, flag);
#   gemv<WIDTH>(HIDDEN, [&](int pair, float a, float b) { add_residual(w.h, pair, a, b, flag); });
#   collect<HIDDEN, true>(smem.x, w.h, flag, layer.norm2);
#   gemv<HIDDEN>(2 * INNER, [&](int pair, float gate, float up) {
#     publish(w.inner + pair, T(__fdividef(gate, 1 + __expf(-gate)) * up), flag);
#   });
#   collect<INNER>(smem.x, w.inner, flag);
#   x_flag ^= 1;
#   gemv<INNER>(HIDDEN, [&](int pair, float a, float b) { add_residual(w.x, pair, a, b, x_flag); });
#   flag ^= 1;
# }

# %%
chapter.try_edit(TOKEN, "persistent", "tiny")

# %% tags=["remove-input"]
page.answer(
    "The emulator finds a wrong answer. In the second layer, the first layer's words already have the flag, so no block waits for them, and a fast block takes "
    "a slow block's old value for a new one. On a GPU that would depend on timing, and it could also hang, if a fast block rewrote `x` before a slow one had read it. "
    "The emulator reports no race, because these loads and stores are marked as meant to overlap."
)

# %% [markdown]
# The emulator's count of bytes moved by TMA is what we would count by hand: each of the tiny model's weights and cached keys, once. Most of the ordinary loads are polling. Their number depends on the order in which the emulator ran the blocks, so it says little about a GPU.
#
# ### A GEMV on tensor cores
#
# Consumers catch up only if they are much faster than DRAM. On the CUDA cores, each 16-byte load of weights costs eight conversions and eight multiply-adds. Tensor cores take bf16 as it is, but [`mma`](17_tensor_cores.ipynb#rung-3-mmasync-and-ldmatrix) wants a tile of 16 rows, and we have two long ones.
#
# So we fold each long row into several short ones. An `mma` multiplies two tiles, $A$ and $B$. Cut a row into two pieces, $w_0$ and $w_1$, and make those the rows of $A$. Cut the input $x$ in the same way, and make its pieces the columns of $B$. Then
#
# $$AB = \begin{pmatrix} w_0 \cdot x_0 & w_0 \cdot x_1 \\ w_1 \cdot x_0 & w_1 \cdot x_1 \end{pmatrix},$$
#
# and the diagonal adds up to the dot product. The kernel cuts each row of the pair into eight pieces, which gives $A$ its 16 rows and $B$ its 8 columns. The result is two 8 × 8 squares, of which we keep the diagonals. Seven eighths of the results are thrown away, which idle tensor cores can well afford.

# %% tags=["remove-input"]
page.source(TOKEN, "persistent", "dots")
page.source(TOKEN, "persistent", folded=True)
page.source(TOKEN, "warp_attention.cuh", folded=True)
page.source(TOKEN, "launch.py", folded=True)

# %% [markdown]
# ### Is it right?
#
# A kernel that synchronizes by hand needs more than one test. The emulator runs it with its blocks in two orders, and finds no race. On the GPU, its logits for the whole 1B shape agree with fp64 to within our tolerance.
#
# We also run small models under NVIDIA's `compute-sanitizer`. Its tool *memcheck* looks for accesses out of bounds, and *racecheck* for unordered accesses to shared memory. Neither reports anything.
#
# That depends on how a consumer warp releases a stage. It could call `__syncwarp()` after its reads, and let lane 0 alone arrive on the empty barrier. When we tried that, racecheck reported a hazard between the other lanes' reads and the bulk copy that refills the stage. So the barrier counts 32 arrivals, and each lane arrives after its own reads. We do not know whether the hazard could have happened on the GPU, or the tool just could not follow the ordering. Either way, a kernel that the tool passes is easier to trust.

# %% tags=["claim", "remove-cell"]
def claim_the_logits_agree_and_the_sanitizer_reports_nothing():
    """its logits for the whole 1B shape agree with fp64 to within our tolerance
    Neither reports anything.
    """
    assert chapter.recording("megakernel.speed")["1b", "persistent"].entry["worst_share_of_tolerance"] < 1
    check = chapter.recording("megakernel.check").record
    for tool in ("memcheck", "racecheck"):
        assert check["checks"][tool]["rungs"]["persistent"]["passed"] == len(check["cases_checked"]) > 0


# %% [markdown]
# ## Too much in flight
#
# It seems obvious that the producer should fill every empty stage at once. Let us test that. The producer has a limit, `in_flight`, on the stages that it has asked for and not yet received. We vary the limit, and the length of the pipeline too.

# %%
pipelines = chapter.measure("megakernel.pipelines")

# %% tags=["remove-input"]
def by_length(run):
    lengths = sorted({point["stages"] for point in run.data["points"]})
    return {f"{n} stages": {p["in_flight"]: median(p["samples_us"]) - floor_us(steps) for p in run.data["points"] if p["stages"] == n} for n in lengths}


page.show(figures.curves(pipelines, by_length, "A decode step of the persistent kernel", "most stages in flight per SM", "µs above the floor", ticks=[2, 3, 4, 6, 8, 12, 16, 24]))
longest = {p["in_flight"]: p for p in pipelines.data["points"] if p["stages"] == 24}
best = min(longest, key=lambda most: median(longest[most]["samples_us"]))
page.say(
    f"With 24 stages, the best limit is {best}, at {duration(median(longest[best]['samples_us']))}. With no limit the step takes {duration(median(longest[24]['samples_us']))}. "
    f"The consumers then spend {waiting_us(longest[24]['mean_us']):.0f} µs of each layer waiting for vectors, against {waiting_us(longest[best]['mean_us']):.0f} µs."
)

# %% [markdown]
# The obvious choice is a poor one. [Little's law](07_occupancy.ipynb#how-many-warps-are-enough) says that bytes in flight equal bandwidth times latency. On the left of the curve there are too few bytes in flight to reach DRAM's bandwidth. A few stages per SM are enough for that.
#
# On the right the bandwidth can rise no further, so more bytes in flight can only mean more *latency*. At an SM's 25 kB per µs, 4 stages of 8 KiB take 1.3 µs to arrive, and 24 take almost 8 µs. The extra requests only stand in queues.
#
# An ordinary GEMV does not mind. But our flags go through the same memory system, and the consumers wait longer for their vectors. The waits that grow most are those after the MLP's two large GEMVs. The flags may travel more slowly, or the blocks may finish further apart; we have not measured which.
#
# So the pipeline has two jobs, with two sizes. A few stages in flight cover DRAM's latency. The rest are storage, which covers the dependencies, and more of that is better. The launcher's default is 24 stages with 5 in flight, which is within 1% of the best point.

# %% tags=["claim", "remove-cell"]
def claim_a_few_in_flight_and_many_stages_are_best():
    """The obvious choice is a poor one.
    A few stages per SM are enough for that.
    The waits that grow most are those after the MLP's two large GEMVs.
    more of that is better
    The launcher's default is 24 stages with 5 in flight, which is within 1% of the best point.
    """
    from kernelbook.kernels.transformers.megakernel.launch import IN_FLIGHT

    points = {(p["stages"], p["in_flight"]): p for p in chapter.recording("megakernel.pipelines").data["points"]}
    us = {setting: median(point["samples_us"]) for setting, point in points.items()}
    best = min(us, key=us.get)
    assert best[0] == 24 and 3 <= best[1] <= 6 and min(us[24, 2], us[24, 24]) > 1.05 * us[best]
    few, many = (waits_us(points[setting]["mean_us"]) for setting in (best, (24, 24)))
    assert sum(many.values()) > 1.3 * sum(few.values())
    assert set(sorted(few, key=lambda phase: many[phase] - few[phase])[-2:]) == {"down", "QKV"}
    assert us[8, best[1]] > us[16, best[1]] > us[best]
    assert IN_FLIGHT == 5 and us[24, 5] < 1.01 * us[best]


# %% [markdown]
# ## The result

# %% tags=["remove-input"]
page.show(drawings.ladder(steps))
final = token_us(steps, "persistent")
page.say(
    f"The persistent kernel makes a token in {duration(final)}, or {1e6 / final:,.0f} tokens per second. That is {token_us(steps, 'pdl') / final:.2f} times the speed of PDL, "
    f"and {final / floor_us(steps) - 1:.0%} above the floor. It reads at {steps.data['bytes'] / final * 1e6 / steps.b_copy:.2f} of a large copy's bandwidth, "
    f"or {steps.data['bytes'] / final * 1e6 / steps.roofs.bandwidth:.0%} of the datasheet's bandwidth."
)

# %% [markdown]
# A kernel that only reads can beat a copy's bandwidth, since a copy makes DRAM alternate between reads and writes. That is why our floor is a sum and not a copy. For comparison, [Hazy Research's megakernel](#further-reading) reported 78% of the datasheet's bandwidth for this model on an H100. We have not run it, and ours was timed on random weights and a short cache.
#
# Nsight Compute should agree with our count of the bytes, and find DRAM busy nearly throughout.

# %%
speed = chapter.measure("megakernel.speed")

# %% tags=["remove-input"]
result = speed.profiled["1b", "persistent"]
counters = result.counters
rows = [
    ["Bytes by hand", size(result.least_bytes)],
    ["Read from DRAM", size(counters["dram_read_bytes"])],
    ["DRAM throughput", f"{counters['dram_percent']:.0f}%"],
    ["Tensor cores busy", f"{counters['tensor_pipe_percent']:.0f}%"],
    ["Occupancy", f"{counters['occupancy_percent']:.0f}%"],
]
page.show(Table(["Counter", "One token"], rows, [f"{speed.profiled.provenance}."]))
page.screenshot(
    "megakernel.speed", "1b", "persistent", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the persistent kernel. Memory throughput is close to the peak, and compute throughput is low.",
    marks=[(430, 111), (430, 35)],
)  # fmt: skip

# %% [markdown]
# It does. DRAM is close to its peak (1), while the SMs have little to do (2). Notice how low the occupancy is. With TMA, one thread keeps an SM's whole share of DRAM busy, so there is no need for many warps.
#
# ### What is left
#
# To a profiler, the token is now one bar, and its counters are averages over all of it. To see inside, the kernel must keep its own timeline. On request, one thread per block stores the GPU's clock, `%globaltimer`, at the end of each wait, each GEMV and attention. The figure has a row for every fourth block. Our cache is too short to split, so the layer has five waits.

# %% tags=["claim", "remove-cell"]
def claim_nsight_agrees():
    """It does. DRAM is close to its peak (1), while the SMs have little to do (2). Notice how low the occupancy is."""
    result = chapter.recording("megakernel.speed")["1b", "persistent"]
    assert result.counters["dram_read_bytes"] == chapter.approx(result.least_bytes, rel=0.02)
    assert result.counters["dram_percent"] > 90 and result.counters["occupancy_percent"] < 15
    assert result.counters["sm_percent"] < 15


# %% tags=["remove-input"]
page.show(drawings.stamps(steps))
mean_us, needed = steps.data["phases"]["mean_us"], weights_us(steps)
waits, work = waits_us(mean_us), work_us(mean_us)
rows = [[phase, f"{waits[phase]:.1f}", f"{work[phase]:.1f}", f"{needed.get(phase, 0):.1f}"] for phase in work]
rows.append(["A layer", *(f"{sum(column.values()):.1f}" for column in (waits, work, needed))])
note = "Means over the blocks and the layers. A wait includes the RMSNorm, where there is one. The last column is at the floor's bandwidth."
page.show(Table(["µs", "Waiting before it", "Working", "Its weights need"], rows, [note, f"{steps.provenance}."]))
layer_us = phases_us(mean_us).sum()
lost = layer_us - sum(needed.values())
page.say(
    f"A layer takes {layer_us:.1f} µs in all, where its weights need {layer_us - lost:.1f}. "
    f"Over 16 layers, the difference comes to about {16 * lost:.0f} of the {final - floor_us(steps):.0f} µs by which a token exceeds the floor. "
    "Outside the layers, the kernel has to start and stop, and the next token has to be chosen."
)

# %% [markdown]
# The consumers wait for about a third of the time, and the pipeline hides most of that. The last two columns show how. Every GEMV takes less time than DRAM would need to feed it, because some of its weights arrived during a wait. The two small ones take less than half.
#
# We predicted no bubble at all, from 2 µs per dependency. The average wait is nearer 3 µs. That alone does not explain the loss: given these five waits, [our simulation](#a-prediction) still has no bubble.
#
# But it follows one average block. The blocks do not finish a GEMV together, and a dependency ends only when the *last* block has published. Look at the ragged edges after the two large GEMVs: the longest waits follow them. A block that finishes early waits for the rest, and if its pipeline fills meanwhile, it stops loading. That is our best guess at the loss. Why do some blocks finish early, when all have equal numbers of rows? We suspect that the memory system serves some SMs sooner than others.

# %% tags=["claim", "remove-cell"]
def claim_the_pipeline_hides_most_of_the_waiting():
    """The consumers wait for about a third of the time, and the pipeline hides most of that.
    Every GEMV takes less time than DRAM would need to feed it
    The two small ones take less than half.
    The average wait is nearer 3 µs.
    given these five waits, [our simulation](#a-prediction) still has no bubble
    The blocks do not finish a GEMV together
    the longest waits follow them
    """
    from unittest.mock import patch

    from kernelbook.drawings.play import run_ahead

    steps = chapter.recording("megakernel.steps")
    mean_us, needed = steps.data["phases"]["mean_us"], weights_us(steps)
    waits, work, waiting, layer_us = waits_us(mean_us), work_us(mean_us), waiting_us(mean_us), phases_us(mean_us).sum()
    assert 0.28 < waiting / layer_us < 0.39 and layer_us - sum(needed.values()) < waiting / 3
    assert all(work[gemv] < us for gemv, us in needed.items()) and all(work[gemv] < needed[gemv] / 2 for gemv in ("QKV", "output"))
    before = (waits["QKV"], waits["attention"] + work["attention"] + waits["output"], waits["gate and up"], waits["down"])
    with patch.object(run_ahead, "MATRICES", [(us, count) for us, (_, count) in zip(before, run_ahead.MATRICES, strict=True)]):
        used = run_ahead.simulate(24, 1).used
    assert round(waiting / len(waits)) == 3 and used[-1] == chapter.approx(len(used) * run_ahead.FILL_US)
    ends = list(zip(*steps.data["phases"]["layer_us"], strict=True))
    assert all(max(ends[stamp]) - min(ends[stamp]) > 3 for stamp in (-3, -1))
    assert set(sorted(waits, key=waits.get)[-2:]) == {"down", "QKV"}


# %% [markdown]
# ## Which to keep
#
# A megakernel removes a cost per layer, so we expect it to matter most where layers are small. Here are both designs on three models, and on longer caches.

# %%
shapes = chapter.measure("megakernel.shapes")

# %% tags=["remove-input"]
rows = []
for name, cases in shapes.data["models"].items():
    for case in cases:
        many, one = (median(case["samples_us"][design]) for design in ("pdl", "persistent"))
        rows.append([f"{name}, {case['cached']:,}", duration(many), duration(one), f"{many / one:.2f}×", f"{case['bytes'] / one * 1e6 / shapes.b_copy:.2f}"])
note = "GPU time of one decode step in a graph, timed alone and without the sampler, so it differs a little from the times above. The shapes are SmolLM2-135M's, Llama-3.2-1B's and Llama-3.1-8B's, with random weights."
page.show(Table(["Model, cached", "With PDL", "Persistent", "Speed-up", "Of a copy's bandwidth"], rows, [note, f"{shapes.provenance}."]))

# %% [markdown]
# The persistent kernel wins in every row, so on Hopper `kernelbook generate` uses it for any model that the kernel supports. It wins least on the 8B model, whose kernels are long enough to make their bubbles small.
#
# But we were wrong about the smallest model, which gains less than the 1B. It is far from the speed of memory in either design. One of its layers can be read in about 2 µs, which is less than the average wait that we just measured. A pipeline hides a wait behind loads, and here there are too few loads. The model is bound by latency, and only fewer or quicker dependencies would help.

# %% tags=["claim", "remove-cell"]
def claim_the_persistent_kernel_wins_everywhere():
    """The persistent kernel wins in every row
    It wins least on the 8B model
    the smallest model, which gains less than the 1B. It is far from the speed of memory in either design. One of its layers can be read in about 2 µs
    """
    from kernelbook.kernels.transformers.megakernel.experiments import SMOLLM2_135M

    shapes = chapter.recording("megakernel.shapes")
    cases = [(name, case) for name, found in shapes.data["models"].items() for case in found]
    gains = sorted((median(case["samples_us"]["pdl"]) / median(case["samples_us"]["persistent"]), name) for name, case in cases)
    assert gains[0][0] > 1 and [name for _, name in gains[:2]] == ["8B", "135M"]
    small = shapes.data["models"]["135M"][0]
    assert small["bytes"] / median(small["samples_us"]["persistent"]) * 1e6 < 0.5 * shapes.b_copy
    assert round(SMOLLM2_135M.layer_bytes() / shapes.b_copy * 1e6) == 2


# %% [markdown]
# A megakernel has its costs. It is compiled for one model's shape. It holds nearly every SM for the whole token. Its GEMVs and its attention share one block size and one budget of registers, and a mistake in it can hang the GPU. Above all it is specialized: ours takes one sequence, with 16-bit weights, on a GPU that has TMA. With [a batch](36_paged_attention.ipynb), quantized weights or a T4, we still launch separate kernels.
#
# ## Summary
#
# - Measure the floor, and then account for all the time above it. Most bubbles are inside kernels, where a timeline looks busy.
# - A graph and a host that runs ahead take the CPU out of the loop. Fusion removes small kernels, and PDL overlaps ramps with tails.
# - Weights depend on nothing. A persistent kernel's producer can load them into shared memory while its consumers wait for other blocks.
# - A flag in the same word as its value needs no fence. It needs every block to be resident, and every word to be read before it is rewritten.
# - Keep just enough in flight to fill DRAM. More only adds latency, which the dependencies pay.
# - A pipeline hides waits only if reading a layer takes longer than its waits add up to. A small model is bound by latency.

# %% [markdown]
# ## Exercises
#
# The first three build a small megakernel. Its model is a stack of 32 × 32 layers, each of which computes $x \leftarrow \tanh(Wx)$. Block $i$ owns row $i$ of every layer. The workspace, `words`, has 64 words that start as zeros.
#
# **1. Drop the barrier.** This kernel runs two layers, with a grid barrier between them. Make it right with no fence and no atomic. Access `words` through a `volatile` pointer, so that every load and store goes to L2.

# %% language="cuda"
# // Launch: grid=32, block=32
# #include "block_reduce.cuh"
#
# __global__ void two_layers(const float* x, const float* w, unsigned* words, float* out) {
#   const int row = blockIdx.x, lane = threadIdx.x;
#   const float h = tanhf(warp_reduce(w[row * 32 + lane] * x[lane], Sum()));
#   // TODO: let each word say for itself that it has come
#   if (lane == 0) {
#     words[row] = __float_as_uint(h);
#     __threadfence();
#     atomicAdd(words + 32, 1);
#     while (atomicAdd(words + 32, 0) < 32) continue;
#     __threadfence();
#   }
#   __syncwarp();
#   const float y = tanhf(warp_reduce(w[(32 + row) * 32 + lane] * __uint_as_float(words[lane]), Sum()));
#   if (lane == 0) out[row] = y;
# }

# %%
kb.grade("megakernel.flags", two_layers)  # noqa: F821

# %% tags=["remove-input"]
page.solution("megakernel.flags")

# %% [markdown]
# **2. Any number of layers.** This kernel alternates its flag as ours does, but it can hang. Find an order of events in which it does, and then fix it. You still have only 64 words.

# %% language="cuda"
# // Launch: grid=32, block=32
# #include "block_reduce.cuh"
#
# __global__ void many_layers(const float* x, const float* w, unsigned* words, float* out, int layers) {
#   const int row = blockIdx.x, lane = threadIdx.x;
#   float input = x[lane];
#   for (int layer = 0; layer < layers; ++layer) {
#     const float y = tanhf(warp_reduce(w[(32 * layer + row) * 32 + lane] * input, Sum()));
#     // TODO: these two lines
#     volatile unsigned* buffer = words;
#     const unsigned flag = (layer + 1) % 2;
#     if (lane == 0) buffer[row] = (__float_as_uint(y) & ~1u) | flag;
#     unsigned word;
#     do word = buffer[lane];
#     while ((word & 1) != flag);
#     input = __uint_as_float(word);
#   }
#   if (row == 0) out[lane] = input;
# }

# %%
kb.grade("megakernel.reuse", many_layers)  # noqa: F821

# %% tags=["remove-input"]
page.solution("megakernel.reuse")

# %% [markdown]
# **3. A producer.** Give your kernel from exercise 2 a second warp, which brings the block's row of each layer through a pipeline of four stages. This producer must never wait for another block. The two headers under the cell have the functions that you need. Release a stage as [our kernel does](#is-it-right): every lane arrives on the empty barrier. `consumer_release_thread` does that, whereas in `consumer_release` only lane 0 arrives. Choose the count for `init` to suit.

# %% language="cuda"
# // Needs: sm_90a
# // Launch: grid=32, block=64
# #include "block_reduce.cuh"
# #include "cp_async_bulk.cuh"
# #include "pipeline.cuh"
#
# __global__ void streamed_layers(const float* x, const float* w, unsigned* words, float* out, int layers) {
#   __shared__ alignas(128) float stages[4][32];
#   __shared__ Pipeline<4> pipeline;
#   // TODO: initialize the pipeline; then warp 1 produces, and warp 0 consumes
# }

# %%
kb.grade("megakernel.producer", streamed_layers)  # noqa: F821

# %% tags=["remove-input"]
page.source("include", "pipeline.cuh", folded=True)
page.source("include", "cp_async_bulk.cuh", folded=True)
page.solution("megakernel.producer")

# %% [markdown]
# **4. A faster memory.** An H200 has the same SMs and shared memory as an H100, and 4,800 GB/s of bandwidth. How long a wait does our pipeline hide there? Would you expect the kernel to come closer to its floor, or less close? What would INT4 weights do on the H100?

# %% tags=["remove-input"]
page.answer(
    f"It holds {stages * stage_bytes * 132 / 4.8e6:.1f} µs. The dependencies take as long as before, so more of their time is exposed, in a token that is shorter. The kernel would be further from its floor. "
    "With INT4 the pipeline still takes as long to fill, but a whole layer's bytes take only about 9 µs. That is less than its waits add up to, "
    "so latency would set the speed, and the next gain would have to come from having fewer of them."
)

# %% [markdown]
# ## Further reading
#
# - Hazy Research's megakernel for Llama-3.2-1B, of May 2025, set the aim for this chapter. It reported 78% of an H100's bandwidth, where serving engines reached half. [This review](https://mlops.substack.com/p/one-megakernel-to-rule-llama-1b) summarizes its account of the bubbles, and [the group's repository](https://github.com/HazyResearch/Megakernels) has the code and its successors.
# - NCCL's low-latency protocol passes data between GPUs with a flag beside every four bytes. See `readLL` and `storeLL` in [prims_ll.h](https://github.com/NVIDIA/nccl/blob/master/src/device/prims_ll.h).
