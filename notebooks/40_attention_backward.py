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
# # Attention backward
#
# [Flash attention](27_attention.ipynb) is fast because it never stores the *attention weights*, which are the softmax's outputs. It throws each tile of them away as soon as it has used it. Training seems to need them back, since the gradients of $Q$, $K$ and $V$ all depend on them. Must we store a weight for every pair of tokens after all?
#
# No. One number per query is enough. By the end of this chapter you will be able to:
#
# - derive attention's three gradients, with no more than the chain rule;
# - rebuild any tile of weights from the log-sum-exp;
# - decide which program should own which gradient, and say what atomics would trade;
# - divide the work among Hopper's warpgroups, and get the same bits on every run.
#
# Throughout, a "weight" is an attention weight, and not one of the model's parameters.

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

import numpy as np

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.drawings import attention_backward as drawings
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.training.attention_backward.op import ATTENTION_BACKWARD
from kernelbook.model import hardware

live = chapter.begin(mode)
has_triton = find_spec("triton") and find_spec("torch")
if has_triton:
    import torch
    import triton
    import triton.language as tl

    from kernelbook import ops

# %% [markdown]
# ## One query, by hand
#
# As in [the last chapter](39_backward.ipynb#one-layer-at-a-time), $dx$ means the gradient of the loss with respect to $x$, and has the shape of $x$. A $d$ by itself is still the head dimension. The next layer's backward pass hands us $dO$, and we must compute $dQ$, $dK$ and $dV$.
#
# Start with one query and three keys. The forward pass has three steps: scores, weights and output.
#
# $$s_j = \frac{q \cdot k_j}{\sqrt d}, \qquad p_j = \frac{e^{s_j}}{\sum_m e^{s_m}}, \qquad o = \sum_j p_j v_j.$$
#
# Say that the weights come to $p = (\tfrac12, \tfrac14, \tfrac14)$, and that the values are $(2, 0)$, $(0, 4)$ and $(4, 4)$. Then $o = (2, 2)$. The gradient that arrives is $do = (1, 2)$. We undo the three steps, last first.
#
# ### Through the average
#
# Value $j$ enters the output multiplied by $p_j$, so it gets that fraction of the gradient:
#
# $$dv_j = p_j\, do.$$
#
# Our first value gets $(\tfrac12, 1)$, and the other two $(\tfrac14, \tfrac12)$ each.
#
# Raising weight $j$ a little moves the output in the direction of $v_j$. What that does to the loss is a dot product:
#
# $$dp_j = do \cdot v_j.$$
#
# So $dp = (2, 8, 12)$. All three are positive, which says that making any weight smaller would lower the loss.
#
# ### Through the softmax
#
# But the weights cannot all get smaller, because they add up to 1. Raising one score raises its own weight, and lowers all the others through the denominator. Differentiating the quotient gives both effects:
#
# $$\frac{\partial p_m}{\partial s_j} = \begin{cases} p_j - p_j p_j & \text{if } m = j, \\ -\,p_m p_j & \text{otherwise.} \end{cases}$$
#
# This table of derivatives is the *softmax Jacobian*. For each query it has an entry for every pair of keys, but we never need to build it. The chain rule sums $dp_m$ times these over $m$, and every term has the factor $p_j$:
#
# $$ds_j = p_j\,(dp_j - D), \qquad D = \sum_m p_m\, dp_m.$$
#
# $D$ is the weighted average of $dp$, and code calls it `delta`. A score's gradient is positive if its $dp_j$ is above that average, and negative if it is below. In our example $D = 1 + 2 + 3 = 6$, so $ds = (-2, \tfrac12, \tfrac32)$. These add up to zero, as they must: adding a constant to every score changes nothing.
#
# ### A shortcut to D
#
# As written, $D$ is a sum over all the keys, which we would have to finish before we could compute a single $ds_j$. But put in what $dp_m$ is, and take $do$ outside the sum:
#
# $$D = \sum_m p_m\,(do \cdot v_m) = do \cdot \sum_m p_m v_m = do \cdot o.$$
#
# The forward pass has already done the long sum. In the example, $(1, 2) \cdot (2, 2) = 6$ again.
#
# Let us check $ds$ with no calculus, by *finite differences*: nudge each score, and watch the loss. It changes by the dot product of $do$ with the change in $o$.

# %%
# NBVAL_CHECK_OUTPUT
s, v, do = np.log([2.0, 1.0, 1.0]), np.array([[2.0, 0.0], [0.0, 4.0], [4.0, 4.0]]), np.array([1.0, 2.0])


def softmax(s):
    return np.exp(s) / np.exp(s).sum()


p = softmax(s)
print("by the formula:", (p * (v @ do - do @ (p @ v))).round(4))
print("by nudging:    ", np.array([(softmax(s + nudge) - p) @ v @ do / 1e-6 for nudge in 1e-6 * np.eye(3)]).round(4))

# %% [markdown]
# ### Through the scores
#
# A score is a dot product, so each factor's gradient is $ds_j$ times the other factor. The query collects a term from every key:
#
# $$dq = \frac{1}{\sqrt d} \sum_j ds_j\, k_j, \qquad dk_j = \frac{1}{\sqrt d}\, ds_j\, q.$$
#
# ## All the queries
#
# A key or value is used by many queries, so its gradient is a sum over them. Stack the vectors as rows, and each sum becomes a GEMM. Earlier chapters used $S$ for the number of tokens. Here, as in the papers, $S$ is the matrix of scores, and there are $N$ tokens. Below, $\circ$ multiplies element by element, and $D$ has one entry per row.
#
# $$\begin{aligned} D &= \operatorname{rowsum}(dO \circ O) \\ dV &= P^\top dO \\ dP &= dO\, V^\top \\ dS &= P \circ (dP - D) \\ dK &= dS^\top Q / \sqrt d \\ dQ &= dS\, K / \sqrt d \end{aligned}$$
#
# That is four GEMMs, where the forward pass has two. The trouble is $P$, $dP$ and $dS$, which are all $N \times N$.
#
# ### Why the log-sum-exp is enough
#
# A weight depends on the other keys only through its row's denominator. So let the forward pass keep the logarithm of that, which is the *log-sum-exp* that [split-KV](27_attention.ipynb#rung-4-splitting-the-keys) used:
#
# $$L_i = \log \sum_j e^{s_{ij}}, \qquad p_{ij} = e^{s_{ij} - L_i}.$$
#
# Our example's weights come from the scores $(\log 2, 0, 0)$. So $L = \log 4$, and the first weight is $e^{\log 2 - \log 4} = \tfrac12$. We found it without looking at the other two scores.
#
# No score exceeds $L_i$, so the exponential cannot overflow. The backward pass therefore needs no row max and no rescale. Given $L$ and $D$, any tile of $P$ and of $dS$ can be made by itself, in any order. The price is [recomputation](39_backward.ipynb#save-or-recompute): a fifth GEMM, to get the scores again.
#
# The forward pass has the row max and the row sum in registers when it ends, so keeping $L$ is one more store. Its exponentials are in base 2, so it converts to a natural logarithm as it stores:

# %% tags=["remove-input"]
page.source(ATTENTION_BACKWARD, "two_passes", "lse")

# %% [markdown]
# ## Counting the work
#
# Each GEMM costs $2d$ FLOPs for each pair of a query and a key that it sees. The forward pass has two GEMMs and the backward pass five, so backward is **2.5 times** forward. When a backward kernel's FLOP/s are quoted, they count those five, however many the kernel really does.
#
# At the least, the backward pass reads $Q$, $K$, $V$, $O$ and $dO$, and writes three gradients. That is eight matrices of $N \times d$ per head. We will time two causal layers in bf16: GPT-2's, with 16 sequences of 12 heads, and a *long* one, with 4 sequences of 16 heads. An H100's datasheet predicts:

# %%
# NBVAL_CHECK_OUTPUT
h100 = hardware.GPUS["H100"]
for batch, heads, N, d in ((16, 12, 1024, 64), (4, 16, 4096, 128)):
    flops = batch * heads * 5 * 2 * d * N * (N + 1) // 2
    least_bytes = batch * heads * 8 * N * d * 2
    print(f"N = {N}, d = {d}")
    print(f"  {flops / 1e9:.0f} GFLOP take at least {flops / h100.fp16_tensor * 1e6:.0f} µs")
    print(f"  {least_bytes / 1e6:.0f} MB take at least {least_bytes / h100.bandwidth * 1e6:.0f} µs")
    print(f"  to keep P: {batch * heads * N * N * 2 / 1e6:.0f} MB; to keep L in fp32: {batch * heads * N * 4 / 1e6:.1f} MB")

# %% [markdown]
# So the long sequence should be compute-bound, and GPT-2's is near [the ridge](05_roofline.ipynb#two-roofs).
#
# The last line of each case shows why we recompute. When the forward pass ends, all the layers' saved tensors are in memory at once. Over GPT-2's twelve layers, $P$ would take 4.8 GB, and $L$ takes 9 MB.
#
# ## Who owns which tile
#
# Picture the scores as a grid of tiles, with queries down the side and keys along the top. A tile of $dK$ or $dV$ is a sum down one *column* of the grid. A tile of $dQ$ is a sum along one *row*.
#
# A sum is cheap if one program owns it, because the accumulator stays in registers and is stored once. But a program cannot own both a column and a row. Since two of the three gradients go by columns, we give each program a column. That leaves $dQ$ as the awkward one: each of its tiles is a sum of *terms* from several programs.

# %% tags=["remove-input"]
page.show(drawings.owners())

# %% [markdown]
# ### The kernel for dK and dV
#
# A small kernel computes $D$ first. Then each program of the kernel below loads `BN` keys and their values, and keeps them while tiles of `BM` queries go by. It is the forward pass with the roles exchanged.
#
# `job` turns the program's number into a sequence, a KV head and a first key, and `first_row` finds a head's place in $L$ and $D$. `load` and `store` move some tokens of one head, and mask those past the end. Ignore `dq_sum` for now.
#
# Three things in the kernel are new.
#
# **The tiles are transposed.** Both sums want a transposed left operand, $P^\top$ or $dS^\top$. Transposing a tile that is in registers means moving it between threads. So the kernel computes $K Q^\top$ in place of $Q K^\top$, and everything that follows is transposed from the start.
#
# **The causal mask moves the start of the loop.** Query $i$ sees the keys up to `i + reach`, where `reach` is 0 for ordinary causal attention, and the number of keys if there is no mask. Queries before `first` see none of this program's keys. Only a tile on an *edge*, which crosses the diagonal or the last key, needs a mask. A masked weight is 0, which makes its $dS$ zero too, so one `tl.where` serves every gradient.
#
# **Grouped queries add a loop.** When [several query heads share a KV head](29_attention_relatives.ipynb#heads-and-groups), $dK$ and $dV$ are sums over those heads too. The program takes them one after another.
#
# **Try it.** Change `first` to `0`. Will the answer still be right? What will happen to the tensor-core FMAs?

# %% tags=["kernel-e9481c"] magic_args="training/attention_backward/01_recompute.py keys" language="triton"
# @triton.jit(do_not_specialize=SIZES)
# def key_kernel(
#     d_out: tl.tuple, q: tl.tuple, k: tl.tuple, v: tl.tuple, lse: tl.tensor, delta: tl.tensor,
#     dk: tl.tuple, dv: tl.tuple, dq_sum: tl.tuple,
#     scale: float, heads: int, group: int, queries: int, keys: int, reach: int,
#     DIM: tl.constexpr, PRECISION: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
# ) -> None:  # fmt: skip
#     """dK and dV. Its tiles of scores are transposed, with a row per key. Given `dq_sum`, it adds dS K to that."""
#     sequence, kv_head, k0 = job(heads // group, keys, BN, False)
#     j = k0 + tl.arange(0, BN)
#     key, value = load(k, sequence, kv_head, j, keys, DIM), load(v, sequence, kv_head, j, keys, DIM)
#     dk_acc, dv_acc = tl.zeros(key.shape, tl.float32), tl.zeros(key.shape, tl.float32)
#     first = tl.maximum(k0 - reach, 0)  # no earlier query sees these keys
#     for member in range(group):
#         head = kv_head * group + member
#         row = first_row(sequence, head, heads, queries)
#         for q0 in range(first, queries, BM):
#             i = q0 + tl.arange(0, BM)
#             query = load(q, sequence, head, i, queries, DIM)
#             d_o = load(d_out, sequence, head, i, queries, DIM)
#             row_lse = tl.load(lse + row + i, i < queries, other=0.0)
#             row_delta = tl.load(delta + row + i, i < queries, other=0.0)
#
#             score = tl.dot(key, query.T, input_precision=PRECISION)
#             p = tl.exp2(score * (scale * LOG2_E) - row_lse[None, :] * LOG2_E)
#             if k0 + BN > tl.minimum(q0 + reach + 1, keys):  # on an edge
#                 p = tl.where(j[:, None] <= tl.minimum(i + reach, keys - 1)[None, :], p, 0.0)
#             dv_acc = tl.dot(p.to(d_o.dtype), d_o, dv_acc, input_precision=PRECISION)
#             dp = tl.dot(value, d_o.T, input_precision=PRECISION)
#             ds = (p * (dp - row_delta[None, :])).to(query.dtype)
#             dk_acc = tl.dot(ds, query, dk_acc, input_precision=PRECISION)
#             if dq_sum is not None:
#                 pointer, inside = locate(dq_sum, sequence, head, i, queries, DIM)
#                 tl.atomic_add(pointer, tl.dot(ds.T, key, input_precision=PRECISION), inside, sem="relaxed")
#     store(dk, sequence, kv_head, j, keys, DIM, dk_acc * scale)
#     store(dv, sequence, kv_head, j, keys, DIM, dv_acc)

# %%
chapter.try_edit(ATTENTION_BACKWARD, "two_passes", "GPT-2" if live else "one head")

# %% tags=["remove-input"]
page.answer(
    "It is still right, because every tile above the diagonal counts as an edge, and is masked to zeros. "
    "But this kernel now visits the whole square. At 512 tokens that is 32 tiles where there were 20. "
    "It does four GEMMs per tile, and the kernel for dQ, which comes next, does three. So the total grows by about a third."
)

# %% [markdown]
# ## Two ways to dQ
#
# ### Rung 1: a second pass
#
# The plain way is to go through the grid again, by rows. Each program of a second kernel owns a tile of queries, and sums its $dQ$ in registers.
#
# It needs $dS$, which the first kernel threw away. So it recomputes the scores and $dP$ before its one useful GEMM. The two passes do $4 + 3 = 7$ GEMMs per tile, and every exponential twice.

# %% tags=["remove-input"]
page.source(ATTENTION_BACKWARD, "two_passes", "queries")

# %% [markdown]
# ### Rung 2: atomics
#
# Or the first kernel can multiply each tile of $dS$ by $K$, and add that term to $dQ$ in global memory. Other programs add to the same rows, so the addition must be atomic. That is what `dq_sum` turns on, and it brings us back to five GEMMs.
#
# It has three costs. The sums need fp32, so there is a workspace to zero beforehand and to round afterwards. For every tile of scores, a whole tile of $dQ$ goes to L2 as atomic additions. And programs arrive in a different order on each run. [Floating-point addition depends on the order](12_reduction.ipynb#fastest-or-repeatable), so the last bits of $dQ$ change, and two training runs from one seed drift apart.
#
# The first rung is [deterministic](39_backward.ipynb#atomics-or-a-fixed-order): the same inputs give the same bits. That makes a fault in a long run possible to reproduce.
#
# ## Predicting the counts
#
# Take one causal head of 512 tokens, with $d = 64$. On Hopper, a program of the first pass owns 128 keys, and takes 64 queries per iteration. In the second pass it owns 128 queries, and takes 64 keys. The four programs that own keys visit $8 + 6 + 4 + 2 = 20$ tiles. The four that own queries visit $2 + 4 + 6 + 8$, which is 20 again. A GEMM on one tile is $128 \times 64 \times 64$ FMAs.
#
# Now the loads, in units of one $512 \times 64$ matrix. The kernel for $D$ reads two, $O$ and $dO$. The first pass reads $K$ and $V$ once. Each of its 20 iterations also reads an eighth of $Q$ and an eighth of $dO$, so its total is $2 + 20 \times 2/8 = 7$. The second pass reads another 7, with the roles exchanged. The stores are the three gradients.
#
# With atomics there is no second pass, but the workspace is read back, and in fp32 it counts double. Each of the 20 iterations also adds a $64 \times 64$ tile of fp32 to it.

# %%
# NBVAL_CHECK_OUTPUT
tiles, matrix = 20, 512 * 64 * 2
predicted = {  # tensor-core FMAs, bytes loaded, bytes stored, bytes added by atomics
    "two_passes": (7 * tiles * 128 * 64 * 64, (2 + 7 + 7) * matrix, 3 * matrix, 0),
    "atomic": (5 * tiles * 128 * 64 * 64, (2 + 7 + 2) * matrix, 3 * matrix, tiles * 64 * 64 * 4),
}
for rung, (fmas, loaded, stored, added) in predicted.items():
    print(f"{rung}: {fmas:,} FMAs; {loaded // 1024} KiB loaded, {stored // 1024} stored, {added // 1024} added")

# %%
traces = kb.trace(ATTENTION_BACKWARD, case="one head") if has_triton else []
counts = {trace.rung: trace.counts for trace in traces}

# %% tags=["remove-input"]
if has_triton:
    emulated = {rung: (c.tensor_fmas, c.load_bytes, c.store_bytes, 32 * c.atomic_sectors) for rung, c in counts.items()}
    names = ["Tensor-core FMAs", "Bytes loaded", "Bytes stored", "Bytes added by atomics"]
    columns = [source[rung] for rung in predicted for source in (predicted, emulated)]
    rows = [[name, *(f"{count:,}" for count in row)] for name, *row in zip(names, *columns, strict=True)]
    headers = ["", "Rung 1, predicted", "Rung 1, emulated", "Rung 2, predicted", "Rung 2, emulated"]
    page.show(Table(headers, rows, ["Emulated as on Hopper, not measured. Zeroing the workspace is not counted."]))

# %% [markdown]
# The FMAs and the atomics agree exactly. The loads and stores are a little over, because we left out the vectors $L$ and $D$.
#
# Against the five GEMMs that the field counts, two passes do 1.75 times the arithmetic. A factor of $7/5$ is the second pass. The other $5/4$ is masked scores: we visit 20 tiles, where half the square would be 16. That factor shrinks as the sequence grows.
#
# Two passes load about three times the five matrices that must be read. Those loads need not all reach DRAM: a head's programs run together, and can find each other's tiles in L2.
#
# So rung 2 saves two GEMMs in seven, and trades 320 KiB of loads for as many bytes of atomics. Counts cannot say which rung is faster, so we time them.

# %% tags=["claim", "remove-cell"]
def claim_the_counts_are_as_predicted():
    """The FMAs and the atomics agree exactly. The loads and stores are a little over
    two passes do 1.75 times the arithmetic
    Two passes load about three times the five matrices that must be read
    trades 320 KiB of loads for as many bytes of atomics
    """
    head, tile, matrix = ATTENTION_BACKWARD.timed["one head"], 128 * 64 * 64, 512 * 64 * 2
    two, atomic = (trace.counts for trace in kb.trace(ATTENTION_BACKWARD, case=head)[:2])
    assert (two.tensor_fmas, atomic.tensor_fmas) == (7 * 20 * tile, 5 * 20 * tile)
    assert (two.atomic_sectors, 32 * atomic.atomic_sectors) == (0, 5 * matrix)
    for found, loaded in ((two, 16), (atomic, 11)):
        assert 1 < found.load_bytes / (loaded * matrix) < 1.06 and 1 < found.store_bytes / (3 * matrix) < 1.02
    useful = ATTENTION_BACKWARD.evaluate(ATTENTION_BACKWARD.flops, head)
    assert 2 * two.tensor_fmas / useful == chapter.approx(1.75, abs=0.01)
    assert two.load_bytes - atomic.load_bytes == chapter.approx(32 * atomic.atomic_sectors, rel=0.1)


# %%
speed, order, memory = chapter.measure_together("attention_backward.speed", "attention_backward.order", "attention_backward.memory")

# %% tags=["remove-input"]
book = chapter.recording("attention_backward.speed")  # the prose is about a Hopper
page.say(
    f"On the book's {book.gpu}, the long sequence takes {duration(book['long', 'two_passes'].p50)} in two passes and "
    f"{duration(book['long', 'atomic'].p50)} with atomics. So the atomics and their workspace cost more than the GEMMs that they save. "
    f"Both rungs are far behind cuDNN, which takes {duration(book['long', 'sdpa_cudnn'].p50)}."
)

# %% tags=["claim", "remove-cell"]
def claim_atomics_lose_in_triton():
    """the atomics and their workspace cost more than the GEMMs that they save
    Both rungs are far behind cuDNN
    """
    run = chapter.recording("attention_backward.speed")
    assert run["long", "atomic"].p50 > run["long", "two_passes"].p50 > 1.5 * run["long", "sdpa_cudnn"].p50


# %% [markdown]
# ## Rung 3: warp specialization
#
# Triton does compile our `tl.dot` to `wgmma`, but every warp does every kind of work. While a warp takes exponentials or issues atomics, it gives the tensor cores nothing to do.
#
# ### What FlashAttention-3 adds
#
# FlashAttention-3, by Shah and others, keeps to five GEMMs, and moves the loads and the atomics to other warps by [warp specialization](19_warp_specialization.ipynb). One thread loads tiles of $Q$ and $dO$ by TMA. Two warpgroups own 64 keys each. Their transposed $P$ and $dS$ are already where `wgmma` wants a left operand, in registers.
#
# Each tile's term of $dQ$ is left in shared memory. From there a *writer* warp adds it to the workspace by a *TMA reduction*, which is a TMA store that adds. In our kernel, one such instruction replaces $64 \times 64$ atomic additions.
#
# ### A warpgroup for dQ
#
# Our CUDA kernel starts from that design. A persistent block takes one *job* at a time: 128 keys, and every tile of queries that sees them.
#
# Four of the GEMMs need only a warpgroup's own keys. The fifth, $dS\,K$, sums over all 128, so it needs $dS$ from both warpgroups. They leave it in shared memory, and we give that GEMM to a third warpgroup. The first two wait for it only if it falls two tiles behind. A fourth warpgroup holds the loader and the writers.

# %% tags=["remove-input"]
page.show(drawings.roles())

# %% [markdown]
# ### The main loop
#
# Registers decide the order of the loop. An SM's 65,536 come to 128 for each of our 512 threads. [`setmaxnreg`](19_warp_specialization.ipynb#moving-registers-with-setmaxnreg) shifts them between the four warpgroups, to 208, 208, 64 and 32 per thread.
#
# At $d = 128$, a warpgroup's $dK$ and $dV$ are each $64 \times 128$, and together take 128 registers per thread. With 64 queries in a tile, the scores take 32 and $dP$ another 32. That would leave only 16 of the 208. So the loop first turns the scores into a 16-bit $P$, as $dV$ needs anyway, and $dP$ reuses their registers. The price is one more rounding on the way to $dS$.
#
# In the code, `D` is the head dimension, and our $D$ is `delta`. `n` counts tiles, `at` makes a descriptor, `spread` loads each query's $L$ or $-D$, and `warp_commit` marks a warp's part of $dS$ as written. The `ping_pong` barriers keep the two warpgroups out of step, so that one multiplies while the other computes $P$ or $dS$. Rung 4, called `ordered`, has the same loop.
#
# `release_q` frees the stage that holds $Q$, $dO$ and their $L$ and $D$. Every thread arrives on the empty barrier, and not just one lane per warp, because each has read $L$ and $D$ with plain loads. That is [the form that racecheck accepts](37_last_microseconds.ipynb#is-it-right).
#
# **Try it.** Move `release_q` above `wgmma_wait<1>()`, so that the next load can start sooner. What goes wrong?

# %% tags=["kernel-da85ce"] magic_args="training/attention_backward/02_wgmma.cu mainloop" language="cuda"
# for (;; ++n, tile = tile > first ? tile - 1 : problem.tiles() - 1) {
#   unsigned p[BM / 16][4];  // P, and later dS, in 16 bits
#   float dp[BM / 2];
#
#   // P, from the scores that the last iteration started.
#   fence_operands(score);
#   if (tile * BM < edge) mask(score, problem, k0, tile * BM);
# #pragma unroll
#   for (int e = 0; e < BM / 2; e += 2)
#     p[e / 8][e / 2 % 4] = pack<T>(exp2_approx(score[e] * log2_scale - lse[e]),
#                                   exp2_approx(score[e + 1] * log2_scale - lse[e + 1]));
#
#   // dV, and then dP. Its accumulator starts at -delta, which saves a subtraction per element.
#   spread(dp, smem.statistics[n % 2].minus_delta);
#   ping_pong_wait();
#   fence_operands(dv_acc);
#   wgmma_fence();
# #pragma unroll
#   for (int i = 0; i < BM; i += 16) wgmma<T, true>(dv_acc, p[i / 16], at(smem.d_out, n, i, 0));
#   wgmma_commit();
#   fence_operands(dp);
#   wgmma_fence();
# #pragma unroll
#   for (int d = 0; d < D; d += 16) wgmma<T>(dp, at(smem.v, j, 64 * warpgroup, d), at(smem.d_out, n, 0, d));
#   wgmma_commit();
#   ping_pong_arrive();
#   smem.ds_pipeline.producer_acquire(n);
#   wgmma_wait<0>();
#   fence_operands(dp), fence_operands(dv_acc);
#
#   // dS replaces P, and a copy goes to the third warpgroup.
# #pragma unroll
#   for (int i = 0; i < BM / 16; ++i) {
#     const Vector<T, 8> weights{{p[i][0], p[i][1], p[i][2], p[i][3]}};
# #pragma unroll
#     for (int e = 0; e < 8; e += 2)
#       p[i][e / 2] = pack<T>(weights[e] * dp[8 * i + e], weights[e + 1] * dp[8 * i + e + 1]);
#     stmatrix(fragment(smem.ds[n % 2], 16 * i), p[i]);
#   }
#
#   // dK, and then the next tile's scores.
#   fence_operands(dk_acc);
#   wgmma_fence();
# #pragma unroll
#   for (int i = 0; i < BM; i += 16) wgmma<T, true>(dk_acc, p[i / 16], at(smem.q, n, i, 0));
#   wgmma_commit();
#   if (--left == 0) break;
#   start_scores(n + 1);
#   warp_commit(smem.ds_pipeline, n);
#   wgmma_wait<1>();  // for dK
#   smem.release_q(n);
#   spread(lse, smem.statistics[(n + 1) % 2].lse);
#   wgmma_wait<0>();
# }

# %%
chapter.try_edit(ATTENTION_BACKWARD, "ordered", "GPT-2" if live else "one head")

# %% tags=["remove-input"]
page.answer(
    "That wait is for dK's GEMM, which reads Q from the stage. Without it, TMA may overwrite Q while the tensor cores "
    "still need it. On a GPU a load is slow enough that the fault could long go unseen. The emulator reports the race."
)

# %% tags=["remove-input"]
page.source(ATTENTION_BACKWARD, "ordered", folded=True)

# %% [markdown]
# ## Rung 4: a fixed order
#
# Rung 3 still has two of the costs of atomics: its bits vary, and the workspace must be zeroed beforehand and rounded afterwards. One change removes both. Let the jobs add to each tile of $dQ$ *in the order of their keys*.
#
# Each tile gets a counter of the jobs that have added to it. Job $j$ waits until the counter says $j$. Then it adds its term, and raises the counter. Such a counter is called a *semaphore*, and to raise it is to *release* it.

# %% tags=["remove-input"]
page.source(ATTENTION_BACKWARD, "ordered", "write")
page.source(ATTENTION_BACKWARD, "tiles.cuh", "semaphore", folded=True)

# %% [markdown]
# Now the first job to reach a tile can store its term, so nothing needs zeroing. The last can load the sum into its accumulator, add its own term, and write the rounded $dQ$ itself.
#
# Under a causal mask the jobs all see the last tile of queries. So they start there and work backwards, each a step behind the job before.

# %% tags=["remove-input"]
page.show(drawings.fixed_order())

# %% [markdown]
# How much time should the fixed order save? Zeroing writes 4 bytes for each element of $dQ$, and rounding reads 4 and writes 2. In rung 3, those 10 bytes move while the tensor cores stand idle. At DRAM's peak rate they take:

# %%
# NBVAL_CHECK_OUTPUT
for case, elements in (("GPT-2", 16 * 12 * 1024 * 64), ("long", 4 * 16 * 4096 * 128)):
    print(f"{case}: {10 * elements / 1e6:.0f} MB, or {10 * elements / h100.bandwidth * 1e6:.0f} µs")

# %% [markdown]
# ### How far apart?
#
# Blocks that wait for each other can hang. As in [the chained scan](13_scan.ipynb#rung-5-a-chain), a block gets its job by drawing a *ticket* from an atomic counter, and a job waits only for lower tickets, which are already running.
#
# Waiting also wastes time. If a head's jobs all started together, each would stand in line for the last tile of $dQ$. So we put a *gap* between their tickets, and fill it with other heads' jobs. With 4 jobs per head and a gap of 3, the first head has tickets 0, 3, 6 and 9, and the second has 4, 7, 10 and 13. No ticket is used twice, as long as the gap shares no factor with the jobs per head.
#
# But a larger gap keeps more heads *open*, which means begun and not finished: about as many as the gap itself. An open head wants its $Q$, its $dO$ and its part of the workspace in L2. For the long sequence that is $4096 \times 128 \times (2 + 2 + 4)$ bytes, or 4 MiB. An H100's L2 has 50 MiB, so we predict trouble beyond a gap of about 12.

# %% tags=["remove-input"]
page.show(
    figures.curves(
        order,
        lambda run: {way: {int(gap): time for gap, time in times.items()} for way, times in run.data["times"].items()},
        "The long sequence, by the gap between a head's jobs",
        "gap, in tickets",
        "time, µs",
        log="",
    )
)
differing = order.data["differing"]
page.say(
    f"The launcher aims to keep 40 MiB open, or 10 heads. But 10 shares a factor with a head's 32 jobs, so its gap is {order.data['gap']}. "
    "There, two runs in any order (rung 3) differed in "
    f"{differing['any order']:,} of dQ's {order.data['elements']:,} elements. Two in the fixed order differed in {differing['fixed order']}."
)

# %% [markdown]
# Both effects show on the book's GPU. With the smallest gaps the fixed order is the slower, because its jobs wait. Past the gap that we predicted, both orders slow down, gently at first. At the launcher's gap the fixed order is the fastest of all, so repeatable bits cost us no time.

# %% tags=["claim", "remove-cell"]
def claim_the_gap_has_a_best_range():
    """With the smallest gaps the fixed order is the slower
    Past the gap that we predicted, both orders slow down, gently at first
    At the launcher's gap the fixed order is the fastest of all, so repeatable bits cost us no time
    """
    data = chapter.recording("attention_backward.order").data
    fixed, free = data["times"]["fixed order"], data["times"]["any order"]
    assert fixed["1"] > free["1"] and fixed["3"] > free["3"]
    for times in (fixed, free):
        assert times["11"] < times["15"] < 1.05 * times["11"] < times["19"] < times["25"] < times["33"]
    assert fixed[str(data["gap"])] == min(fixed.values()) < min(free.values())
    assert data["differing"]["fixed order"] == 0 < data["differing"]["any order"]


# %% [markdown]
# ## The ladder
#
# The libraries are the back ends of PyTorch's SDPA. FlashAttention-3 is not among them, and we have not timed it. Our times include the small kernels before and after the main one.

# %% tags=["remove-input"]
page.show(figures.ladder(speed, "long", "Backward, 4 × 16 heads of 128, 4,096 tokens"))
page.show(figures.ladder(speed, "GPT-2", "Backward, 16 × 12 heads of 64, 1,024 tokens"))
saved = {case: book[case, "wgmma"].p50 - book[case, "ordered"].p50 for case in book.cases}
page.say(
    f"On the book's GPU, rung 4 has {book.versus('long', 'ordered'):.2f}× the speed of cuDNN, the fastest library, on the long sequence, "
    f"and {book.versus('GPT-2', 'ordered'):.2f}× on GPT-2's. Most of the gain comes with rung 3.\n\n"
    f"The fixed order saves {duration(saved['GPT-2'])} on GPT-2's sequence, as predicted. "
    f"On the long one it saves {duration(saved['long'])}, which is less than predicted. "
    "Waiting at the semaphores may take the rest, but we have no profile of rung 3 to tell us."
)

# %% tags=["claim", "remove-cell"]
def claim_what_each_rung_gains():
    """the speed of cuDNN, the fastest library
    Most of the gain comes with rung 3
    on GPT-2's sequence, as predicted
    which is less than predicted
    """
    run, of_prediction = chapter.recording("attention_backward.speed"), {}
    for case, elements in (("GPT-2", 16 * 12 * 1024 * 64), ("long", 4 * 16 * 4096 * 128)):
        first, third, fourth, cudnn = (run[case, rung].p50 for rung in ("two_passes", "wgmma", "ordered", "sdpa_cudnn"))
        assert cudnn == chapter.approx(run.library(case).p50, rel=0.003) and cudnn - third > third - fourth
        assert first - third > third - fourth
        of_prediction[case] = (third - fourth) / (10 * elements / run.spec.bandwidth * 1e6)
    assert 0.95 < of_prediction["GPT-2"] < 1.05 and 0 < of_prediction["long"] < 0.85


# %% [markdown]
# ### Where the time goes
#
# Rungs 2 and 4 do the same five GEMMs. Nsight shows how differently they do them.

# %% tags=["remove-input"]
triton_counters, ours = (book["long", rung].counters for rung in ("atomic", "ordered"))
rows = [
    [name, show(triton_counters), show(ours)]
    for name, show in {
        "Compute throughput, main kernel": lambda found: f"{found['sm_percent']:.0f}%",
        "Warp instructions, millions": lambda found: f"{found['warp_instructions'] / 1e6:.0f}",
        "Stores of spilled registers": lambda found: f"{found['local_stores']:,.0f}",
        "DRAM traffic": lambda found: size(found.dram_bytes),
    }.items()
]
page.show(Table(["The long sequence", "Rung 2", "Rung 4"], rows, [f"{book.provenance}."]))

# %% [markdown]
# Compute throughput is that of the SM's busiest unit, which here is the tensor cores. Rung 2 executes nearly twice the instructions, spills registers, and leaves the tensor cores idle most of the time. (Its tile sizes were not tuned, so Triton may well do better.)
#
# Rung 4 is still well short of the datasheet. The next table starts from our first prediction, and adds one cause per row. The clock falls because [busy tensor cores draw so much power](19_warp_specialization.ipynb#what-is-left).

# %% tags=["remove-input"]
long, small = book["long", "ordered"], ours.launches[0]["metrics"]["gpu__time_duration.sum"] / 1e3
at_peak = long.flops / h100.fp16_tensor * 1e6
masked = sum(range(2, 65, 2)) * 128 * 64 / (4096 * 4097 / 2)
at_clock = long.flops * masked / (h100.sms * 4096 * ours["clock_hz"]) * 1e6
with_idle = at_clock / ours["sm_percent"] * 100
steps = {
    "Five GEMMs at the datasheet's rate": at_peak,
    f"with {masked - 1:.0%} more scores, which are masked": at_peak * masked,
    f"at Nsight's clock of {ours['clock_hz'] / 1e9:.2f} GHz, not {h100.fp16_tensor / (h100.sms * 4096) / 1e9:.2f}": at_clock,
    f"with the tensor cores {ours['sm_percent']:.0f}% busy": with_idle,
    "with the kernel for D": with_idle + small,
    "Measured by the timer": long.p50,
}
page.show(Table(["Rung 4, the long sequence", "µs"], [[name, f"{time:,.0f}"] for name, time in steps.items()], [f"{book.provenance}."]))

# %% tags=["claim", "remove-cell"]
def claim_rung_2_leaves_the_tensor_cores_idle():
    """the SM's busiest unit, which here is the tensor cores
    Rung 2 executes nearly twice the instructions, spills registers, and leaves the tensor cores idle most of the time
    """
    run = chapter.recording("attention_backward.speed")
    second, fourth = (run["long", rung].counters for rung in ("atomic", "ordered"))
    assert 1.75 < second["warp_instructions"] / fourth["warp_instructions"] < 2
    assert second["local_stores"] > 0 == fourth["local_stores"] and second["tensor_pipe_percent"] < 40
    for found in (second, fourth):  # each ratio is the fraction of cycles in which an SM is active
        assert found["sm_percent"] / found["tensor_pipe_percent"] == chapter.approx(found["memory_percent"] / found["l1_percent"], rel=0.002)


# %% [markdown]
# That accounts for the time, and the largest step is the idle tensor cores. What are they waiting for?

# %% tags=["claim", "remove-cell"]
def claim_the_steps_add_up():
    """That accounts for the time, and the largest step is the idle tensor cores"""
    run = chapter.recording("attention_backward.speed")
    long, found = run["long", "ordered"], run["long", "ordered"].counters
    at_clock = 4 * 16 * sum(range(2, 65, 2)) * 2560 / run.spec.sms / found["clock_hz"] * 1e6
    idle, small = at_clock * (100 / found["sm_percent"] - 1), found.launches[0]["metrics"]["gpu__time_duration.sum"] / 1e3
    assert at_clock + idle + small == chapter.approx(long.p50, rel=0.02)
    assert idle > max(small, at_clock - long.flops / run.spec.fp16_tensor * 1e6)


# %% tags=["remove-input"]
page.screenshot(
    "attention_backward.speed", "long", "ordered", "speed_of_light",
    alt="Nsight Compute's speed of light panel for rung 4. Memory throughput is higher than compute throughput. "
    "Mark 1 is on L1's throughput and mark 2 on L2's, both over four fifths. Mark 3 is on DRAM's, which is under a fifth.",
    marks=[(440, 73), (405, 92), (440, 111)],
)  # fmt: skip

# %% [markdown]
# Memory is busier than compute. The busy parts are L1 (mark 1), whose figure includes shared memory, and L2 (mark 2). DRAM (mark 3) is mostly idle.
#
# Let us count one tile's traffic in shared memory, at $d = 128$. Our unit is 16 KiB, which holds 64 rows of $Q$, $dO$, $K$ or $V$, or one tile of $dS$.
#
# - For the scores, each of the two warpgroups reads its 64 keys and the tile of $Q$. That is 4 units, and $dP$ costs 4 more.
# - $dQ$ is made in two halves. Each reads $dS$ and half of the job's $K$, which makes 4.
# - $dV$ and $dK$ have one operand in registers, and cost 2 each.
# - Putting $Q$, $dO$ and $dS$ there costs 3.
# - The term of $dQ$, in fp32, costs 2 to write and 2 to read.

# %%
# NBVAL_CHECK_OUTPUT
units = 4 + 2 * 4 + 2 * 2 + 3 + (2 + 2)
print(f"shared memory, at 128 bytes per cycle: {units * 16384 // 128} cycles per tile")
print(f"tensor cores, at 2,048 FMAs per cycle: {5 * 128 * 64 * 128 // 2048} cycles per tile")

# %% tags=["remove-input"]
cycles = with_idle * 1e-6 * ours["clock_hz"] / (4 * 16 * sum(range(2, 65, 2)) / h100.sms)
page.say(
    f"By Nsight, a tile takes an SM about {round(cycles, -2):,.0f} cycles, and L1 is busy for about {round(cycles * ours['memory_percent'] / 100, -2):,.0f} of them. "
    "So shared memory has more to do than the tensor cores, which would stand idle at times even with perfect overlap. "
    "L2, where the terms of dQ are added, is as near its limit. The counters do not say which of the two holds us back more."
)

# %% tags=["claim", "remove-cell"]
def claim_shared_memory_is_busier_than_the_tensor_cores():
    """So shared memory has more to do than the tensor cores
    L2, where the terms of dQ are added, is as near its limit
    Memory is busier than compute
    DRAM (mark 3) is mostly idle
    """
    found = chapter.recording("attention_backward.speed")["long", "ordered"].counters
    tiles = 4 * 16 * sum(range(2, 65, 2)) / found["blocks"]
    cycles = found.main["metrics"]["gpu__time_duration.sum"] / 1e9 * found["clock_hz"] / tiles
    active = found["sm_percent"] / found["tensor_pipe_percent"]  # of the elapsed cycles
    assert found["memory_percent"] == chapter.approx(found["l1_percent"] * active, rel=0.002)  # it is L1's
    assert cycles * found["memory_percent"] / 100 == chapter.approx(23 * 128, rel=0.05)
    assert cycles * found["sm_percent"] / 100 == chapter.approx(2560, rel=0.01)
    assert found["l2_percent"] == chapter.approx(found["l1_percent"], abs=3)
    assert found["dram_percent"] < 20 and found["l1_percent"] > 80


# %% [markdown]
# We did not profile GPT-2's shape. Its lower rate has two likely causes: twice the exponentials per FLOP, and a larger fraction of masked scores.
#
# ### Peak memory
#
# Here is the peak memory of a forward and a backward pass together, beside SDPA's math back end, which keeps $P$, and its fused one, which recomputes as we do.

# %% tags=["remove-input"]
labels = {"math": "SDPA, math", "fused": "SDPA, fused", "ours": "ours"}
page.show(
    figures.curves(
        memory,
        lambda run: {labels[name]: {int(n): peak / 1e6 for n, peak in run.data["peak_bytes"][name].items()} for name in labels},
        f"Peak memory beyond the inputs, {memory.data['heads']} heads of {memory.data['dim']}",
        "tokens",
        "MB",
        log="xy",
        ticks=[512, 1024, 2048, 4096, 8192, 16384],
    )
)

# %% [markdown]
# Doubling the tokens doubles our memory, and nearly quadruples the math back end's. Ours is six matrices the size of $Q$: the output, three gradients, and the fp32 workspace, which counts double. Beyond the shortest length, the fused back end takes the same.

# %% tags=["claim", "remove-cell"]
def claim_memory_is_linear():
    """Doubling the tokens doubles our memory, and nearly quadruples the math back end's. Ours is six matrices the size of $Q$
    Beyond the shortest length, the fused back end takes the same
    """
    data = chapter.recording("attention_backward.memory").data
    for length, peak in data["peak_bytes"]["ours"].items():
        assert peak == chapter.approx(6 * int(length) * data["heads"] * data["dim"] * 2, rel=0.02)
        assert length == "512" or peak == chapter.approx(data["peak_bytes"]["fused"][length], rel=0.01)
    assert 3.7 < data["peak_bytes"]["math"]["4096"] / data["peak_bytes"]["math"]["2048"] < 4


# %% [markdown]
# ## Checking it
#
# A wrong gradient rarely crashes. The model just learns a little worse, so a backward kernel needs a stricter test than a falling loss. Ours is PyTorch's autograd, run through the definition in fp64, which shares none of our algebra.
#
# When an input needs a gradient, `ops.attention` calls rung 4 on Hopper with 16-bit heads of 64 or 128, and rung 1 otherwise. We try it with four query heads on two KV heads, and a length that ends in the middle of a tile.

# %%
# NBVAL_CHECK_OUTPUT
if has_triton:
    torch.manual_seed(0)
    device, dtype = ("cuda", torch.float16) if live else ("cpu", torch.bfloat16)  # a T4 has no bf16
    q, k, v, d_out = (torch.randn(1, heads, 150, 64).to(device, dtype) for heads in (4, 2, 2, 4))

    def gradients(attention, dtype):
        leaves = [x.to(dtype).detach().requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(attention(*leaves, is_causal=True, enable_gqa=True), leaves, d_out.to(dtype))

    exact = gradients(torch.nn.functional.scaled_dot_product_attention, torch.float64)
    for name, found, wanted in zip(("dQ", "dK", "dV"), gradients(ops.attention, dtype), exact, strict=True):
        print(name, "is within 1% of fp64 autograd:", bool((found - wanted).norm() < 0.01 * wanted.norm()))

# %% [markdown]
# That is a quick look. `kb.check("attention_backward", mine)` compares every element, with empty inputs, odd lengths and grouped queries too, and looks for races. Your function takes `(d_out, q, k, v, out, lse, causal)` and returns the three gradients. The matrices are (batch, tokens, heads, dim), and `lse` is (batch, heads, queries).
#
# On the book's GPU, all four rungs pass those comparisons, and compute-sanitizer's memcheck and racecheck report nothing.

# %% tags=["claim", "remove-cell"]
def claim_every_rung_passes_under_the_sanitizer():
    """all four rungs pass those comparisons, and compute-sanitizer's memcheck and racecheck report nothing"""
    check = chapter.recording("attention_backward.check").record
    for way in ("native", "memcheck", "racecheck"):
        for rung in ("two_passes", "atomic", "wgmma", "ordered"):
            assert check["checks"][way]["rungs"][rung]["passed"] == len(check["cases_checked"]) > 0


# %% [markdown]
# ## Summary
#
# - The softmax's gradient is $dS = P \circ (dP - D)$, and $D$ is the dot product of a row of $O$ with its gradient.
# - With the log-sum-exp and $D$, every tile can be recomputed by itself. Memory is linear in the length.
# - The backward pass is five GEMMs to the forward pass's two.
# - $dK$ and $dV$ are sums over queries, and $dQ$ is a sum over keys. A program can own only one kind of sum, so the other takes a second pass or atomics.
# - With a warpgroup and a TMA reduction of its own, $dQ$ stays out of the other GEMMs' way.
# - Adding in a fixed order makes the bits repeatable, and saves the zeroing and the rounding pass. Jobs must start far enough apart not to wait, and close enough to share L2.
# - On a long sequence, shared memory and L2 are then busier than the tensor cores, and DRAM is mostly idle.
#
# Every layer now has its gradient. [The next chapter](41_loss_optimizer.ipynb) writes the kernels at the two ends of the backward pass.
#
# ## Exercises
#
# The kernels run on the CPU too. Heads are 64 wide, so scores are divided by 8.
#
# **1. The kernel for $D$.** This one is right, but it reads $P$ and $dP$, which a flash kernel never stores. Rewrite it to do without them. `o` and `d_o` are (queries, 64). Make it load at most 512 bytes per query.

# %% language="cuda"
# // Launch: grid=queries, block=32
# __global__ void row_delta(const float* p, const float* dp, const float* o, const float* d_o, float* out,
#                           int queries, int keys) {
#   const int i = blockIdx.x, lane = threadIdx.x;
#   float sum = 0.0f;
#   // TODO: get the same sum from fewer bytes
#   for (int j = lane; j < keys; j += 32) sum += p[i * keys + j] * dp[i * keys + j];
#   for (int step = 1; step < 32; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
#   if (lane == 0) out[i] = sum;
# }

# %%
kb.grade("attention_backward.delta", row_delta)  # noqa: F821

# %% tags=["remove-input"]
page.solution("attention_backward.delta")

# %% [markdown]
# **2. A sliding window.** Here each query sees only the last `window` keys, its own included. This kernel gets $dV$ right, but it visits every tile. With 512 tokens and a window of 64 that is 64 tiles, of which 15 hold a weight that is not zero. Visit only those, for any window.

# %%
if has_triton:

    @triton.jit(do_not_specialize=["length", "window"])
    def window_kernel(d_out, q, k, lse, dv, length, window):
        k0, c = tl.program_id(0) * 64, tl.arange(0, 64)[None, :]
        j = k0 + tl.arange(0, 64)[:, None]
        key, acc = tl.load(k + j * 64 + c, j < length, other=0.0), tl.zeros([64, 64], tl.float32)
        for q0 in range(0, length, 64):
            i = q0 + tl.arange(0, 64)[:, None]
            across = i.T  # the tile has a row per key
            query = tl.load(q + i * 64 + c, i < length, other=0.0)
            d_o = tl.load(d_out + i * 64 + c, i < length, other=0.0)
            p = tl.exp(tl.dot(key, query.T) / 8 - tl.load(lse + across, across < length, other=0.0))
            p = tl.where((j <= across) & (across < j + window), p, 0.0)
            acc = tl.dot(p.to(tl.float16), d_o, acc)
        tl.store(dv + j * 64 + c, acc, j < length)


def window_dv(d_out, q, k, lse, window):
    # TODO: in the kernel, shorten the loop
    dv = torch.empty_like(k)
    window_kernel[(triton.cdiv(len(k), 64),)](d_out, q, k, lse, dv, len(k), window)
    return dv


kb.grade("attention_backward.window", window_dv)

# %% tags=["remove-input"]
page.solution("attention_backward.window")

# %% [markdown]
# **3. A learned bias.** Some models add a matrix of parameters to the scores: $s_{ij} = q_i \cdot k_j / 8 + b_{ij}$, with the same $b$ for every sequence in the batch. There is no mask. Derive the gradient of $b$, and write the whole kernel, with no atomics and one store per element.
#
# `d_out`, `q`, `k` and `v` are (batch, length, 64) in fp16. `bias` is (length, length), and `lse` and `delta` are (batch, length), all in fp32. `lse` already includes the bias. Decide first what the gradient is summed over, and so what a program should own.

# %%
if has_triton:

    @triton.jit
    def bias_kernel(d_out, q, k, v, bias, lse, delta, d_bias, batch, length):
        pass


def bias_gradient(d_out, q, k, v, bias, lse, delta):
    # TODO: choose the grid, and write the kernel
    d_bias = torch.empty_like(bias)
    bias_kernel[(1,)](d_out, q, k, v, bias, lse, delta, d_bias, len(q), len(bias))
    return d_bias


kb.grade("attention_backward.bias", bias_gradient)

# %% tags=["remove-input"]
page.solution("attention_backward.bias")

# %% [markdown]
# **4. A semaphore.** Each block adds one row of `terms` to `out`, in whatever order the blocks happen to run. Make them add in order, from row 0 on, with no atomics on `out`. Delete `zeroed=out` from the first line, so that `out` starts as garbage. `semaphore` starts at 0. All the blocks run at once, so you need no ticket.
#
# You need no PTX either. Read the semaphore through a `volatile` pointer, so that each look goes to L2. The ordering comes from `__threadfence()`, as in [the reduction's single launch](12_reduction.ipynb#rungs-9-to-11-the-last-microseconds): other blocks see a thread's accesses from before the fence ahead of those from after it. Decide which accesses must not change places.

# %% language="cuda"
# // Launch: grid=jobs, block=32, zeroed=out
# __global__ void ordered_sum(const float* terms, int* semaphore, float* out, int jobs) {
#   const int lane = threadIdx.x, job = blockIdx.x;
#   // TODO: wait at the semaphore, add, and release it
#   atomicAdd(&out[lane], terms[job * 32 + lane]);
# }

# %%
kb.grade("attention_backward.semaphore", ordered_sum)  # noqa: F821

# %% tags=["remove-input"]
page.solution("attention_backward.semaphore")

# %% [markdown]
# **5. A gradient for $L$.** Suppose that the loss depends on the log-sum-exp too, as it does when partial outputs are merged. Then a gradient $dL_i$ arrives for each query. What is the smallest change to our kernels that handles it?

# %% tags=["remove-input"]
page.answer(
    "The derivative of L with respect to a score is that score's weight. So dS gains P ∘ dL, and becomes P ∘ (dP − D + dL). "
    "Subtract dL from D in the small kernel, and the other two need no change."
)

# %% [markdown]
# ## Further reading
#
# - Dao and others, [the FlashAttention repository](https://github.com/Dao-AILab/flash-attention), links to the papers. Its functions take `deterministic`, which is off by default.
# - [FlashAttention-3's backward main loop](https://github.com/Dao-AILab/flash-attention/blob/main/hopper/mainloop_bwd_sm90_tma_gmma_ws.hpp). Read `store_dq` for the TMA reduction and the counter. Under a causal mask its order runs the other way, from the last keys to the first.
# - Triton's [fused attention tutorial](https://github.com/triton-lang/triton/blob/main/python/tutorials/06-fused-attention.py) also makes two passes, but in one kernel: each program takes a column and then a row.
