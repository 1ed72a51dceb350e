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
# # The loss and the optimizer
#
# A training step has a kernel at each end of its backward pass. The *loss* starts that pass, from the largest tensor in the model. The *optimizer* follows it, and updates every parameter. Neither does much arithmetic, so both are a matter of bytes. How few can they move, and how little can they keep?
#
# By the end of this chapter you will be able to:
#
# - derive the gradient of cross-entropy, and compute it in the kernel that computes the loss;
# - trade memory for traffic by making the logits in chunks, and move the loss into a GEMM's epilogue;
# - say why 16-bit training keeps its weights in fp32 too, and what that costs per parameter;
# - clip gradients and scale the loss without the host ever waiting for the GPU.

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

import torch

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.drawings import loss_optimizer as drawings
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.training.adamw import launch as optimizer
from kernelbook.kernels.training.adamw.op import ADAMW
from kernelbook.kernels.training.cross_entropy import launch as loss
from kernelbook.kernels.training.cross_entropy.op import CROSS_ENTROPY, LINEAR_CROSS_ENTROPY
from kernelbook.model import hardware

live = chapter.begin(mode)

# %% [markdown]
# ## Cross-entropy and its gradient
#
# At each position in a text, a language model gives a score to every token in its vocabulary. These scores are the [logits](35_language_model.ipynb#vectors-become-logits), $z$, and softmax turns them into probabilities, $p$. In training we know which token really came next: the *target*, $t$. The *cross-entropy* loss is $-\log p_t$. It is zero if the model was sure of the target, and grows as the model gives the target less probability.
#
# Take a vocabulary of three, with $z = (2, 1, 0)$ and the middle token as the target. The exponentials are 7.39, 2.72 and 1, which add up to 11.11. So $p = (0.665, 0.245, 0.090)$, and the loss is $-\log 0.245 = 1.41$.
#
# To differentiate it, first write the softmax out:
#
# $$L = -\log \frac{e^{z_t}}{\sum_j e^{z_j}} = \log \sum_j e^{z_j} - z_t.$$
#
# The first term is the row's log-sum-exp. By the chain rule its derivative with respect to $z_i$ is $e^{z_i} / \sum_j e^{z_j}$, which is $p_i$ again. The second term depends only on the target's logit. So
#
# $$\frac{\partial L}{\partial z_i} = p_i - \begin{cases} 1 & \text{if } i = t \\ 0 & \text{otherwise.} \end{cases}$$
#
# A vector with a single 1 is called *one-hot*, so the gradient is **softmax minus one-hot**. In our example it is $(0.665, -0.755, 0.090)$. Training moves against the gradient, so it raises the target's logit, and lowers each of the others in proportion to its probability. Autograd agrees:

# %%
# NBVAL_CHECK_OUTPUT
z = torch.tensor([2.0, 1.0, 0.0], requires_grad=True)
value = torch.nn.functional.cross_entropy(z, torch.tensor(1))
value.backward()
print(f"loss {value.item():.2f}, gradient {[round(g, 3) for g in z.grad.tolist()]}")

# %% [markdown]
# Notice what the formula does not need. The [backward pass](39_backward.ipynb) of any other layer, such as [attention](40_attention_backward.ipynb), waits for a gradient from the layer after it. Nothing comes after the loss, so its gradient is known as soon as the loss is, and one kernel can compute both.
#
# A batch has one row of logits per token, and its loss is the mean over the rows. That only multiplies each row's gradient by one over the number of rows, which the kernel takes as `scale`. Raise $e$ to the mean loss, and you have the model's [perplexity](35_language_model.ipynb#what-quantization-costs).
#
# ## The bytes of the logits
#
# GPT-2's vocabulary has 50,257 tokens. Rows of an odd length would not be aligned to 16 bytes, which vectorized loads and TMA need, so it is usual to *pad* the vocabulary to 50,304, a multiple of 128. A batch of 16 sequences of 1,024 tokens then has 16,384 × 50,304 logits.
#
# Count [passes](16_fusion.ipynb#counting-passes) over that tensor, for the separate operations that autograd records. A read or a write of the whole tensor is one pass, and one number per row counts for nothing.
#
# | Operation | Reads | Writes |
# |:--|:--|:--|
# | log-softmax | the logits | the log-probabilities |
# | pick the target's log-probability | one number per row | one number per row |
# | the pick's backward pass | | a tensor of zeros, with $-1$ at each target |
# | log-softmax's backward pass | that tensor, and the log-probabilities | the gradient |
#
# That is at least six passes. A fused kernel needs two: it reads the logits and writes the gradient. Nothing will use the logits again, so the gradient can go in their place.

# %%
# NBVAL_CHECK_OUTPUT
tokens, cols, width, h100 = 16384, 50304, 768, hardware.GPUS["H100"]
logit_bytes = tokens * cols * 2
print(f"the logits in bf16: {logit_bytes / 1e9:.2f} GB, and {cols * 2 / 1024:.0f} KiB per row")
for name, passes in ("separate", 6), ("fused", 2):
    moved = passes * logit_bytes
    print(f"{name:8} {moved / 1e9:.1f} GB; predicted at an H100's peak bandwidth: {moved / h100.bandwidth * 1e3:.1f} ms")

# %% [markdown]
# ## Keeping a row on chip
#
# There is a catch. No gradient can be written until the whole row's max and sum are known. The [online softmax](16_fusion.ipynb#rows-that-do-not-fit) finds those two together, but the kernel must still see each logit twice. To read it from DRAM only once, a block must keep its 98 KiB somewhere in between.
#
# A Hopper SM has 228 KiB of shared memory, which is enough for two rows. A T4 has only 64 KiB. But a block has registers too, and it loads the row through them anyway. It takes the row one *tile* at a time, with four 16-byte loads per thread, so for 1,024 threads a tile is 64 KiB. The tile that was loaded last can simply stay in registers, and on a T4 the other 34 KiB go to shared memory.
#
# Whatever fits in neither place is read again from global memory.
#
# Where two rows fit on an SM, the launcher uses two blocks of 512 threads, so that one can load while the other stores. A tile is then 32 KiB. Here is what the launcher chooses, for GPT-2 and for a vocabulary three times as large. The larger one's rows are 297 KiB, so even Hopper reads 8 KiB again.

# %% tags=["remove-input"]
places, shared_limits = {}, {"Hopper": 227 * 1024, "T4": 64 * 1024}
for columns in 50304, 151936:
    for gpu, limit in shared_limits.items():
        threads, kept = loss.layout_for(columns // 8, 16, limit)
        in_registers = threads * loss.LOADS * 16
        places[gpu, columns] = in_registers, 16 * kept, 2 * columns - in_registers - 16 * kept
page.show(drawings.row_on_chip({f"{gpu}, {columns:,}": parts for (gpu, columns), parts in places.items()}))

# %% [markdown]
# In the kernel, a block owns a row. Its "pass 1" loads the row and finds the max and sum, and its "pass 2" stores the gradient. `held` is a thread's part of a tile, and `kept` is the number of 16-byte vectors that fit in shared memory. `Stats` is the online softmax's max and sum. Three details come from real training.
#
# - The padding columns are not tokens. `widen`, which converts a vector to fp32, replaces their logits with $-\infty$. So they get no probability and no gradient.
# - Some positions should not count, such as the filler after a short sequence. Their target is `ignore_index`, and their rows get zeros without being read.
# - A target that is not in the vocabulary is a bug in the data. The row gets NaNs, which are hard to miss, and which the optimizer will refuse to apply.

# %% tags=["kernel-030d9b"] magic_args="training/cross_entropy/01_fused.cu kernel" language="cuda"
# template <class T, int N>
# __global__ void __launch_bounds__(1024)
#     cross_entropy(T* logits, const long long* targets, float* losses, const float* scale, int cols, int vocab,
#                   long long ignore_index, int kept) {
#   using Vector = Logits<T, N>;
#   extern __shared__ uint4 memory[];
#   Vector* shared = reinterpret_cast<Vector*>(memory);
#   Vector* row = reinterpret_cast<Vector*>(logits + size_t(blockIdx.x) * cols);
#   const int vectors = cols / N, tile = LOADS * blockDim.x;
#   const long long label = targets[blockIdx.x];
#   if (label == ignore_index || label < 0 || label >= vocab)
#     return fill(row, vectors, losses + blockIdx.x, label == ignore_index);
#
#   // The thread whose vector has the target keeps that logit, for the loss.
#   T& target = logits[size_t(blockIdx.x) * cols + label];
#   const bool has_target = threadIdx.x == unsigned(label) / N % blockDim.x;
#   const float target_logit = has_target ? float(target) : 0.0f;
#
#   // Pass 1 finds the row's max and sum. It goes backwards, so that it ends with the first tile in `held`.
#   Vector held[LOADS];
#   Stats stats;
# #pragma unroll 1
#   for (int start = (vectors - 1) / tile * tile; start >= 0; start -= tile) {
# #pragma unroll
#     for (int j = 0, i = start + threadIdx.x; j < LOADS; ++j, i += blockDim.x)
#       if (i < vectors) held[j] = row[i];
# #pragma unroll
#     for (int j = 0, i = start + threadIdx.x; j < LOADS; ++j, i += blockDim.x) {
#       if (i >= vectors) continue;
#       stats.add(held[j], vocab - i * N);
#       if (start > 0 && i - tile < kept) shared[i - tile] = held[j];
#     }
#   }
#   stats = block_reduce(stats, Stats::merge, Stats{});
#
#   // Pass 2 writes scale * softmax.
#   const float factor = scale ? *scale : 1.0f, inverse_sum = 1.0f / stats.row_sum;
# #pragma unroll 1
#   for (int start = 0; start < vectors; start += tile) {
# #pragma unroll
#     for (int j = 0, i = start + threadIdx.x; j < LOADS; ++j, i += blockDim.x) {
#       if (start == 0 || i >= vectors) continue;
#       if (i - tile < kept) held[j] = shared[i - tile];
#       else held[j] = row[i];
#     }
# #pragma unroll
#     for (int j = 0, i = start + threadIdx.x; j < LOADS; ++j, i += blockDim.x) {
#       if (i >= vectors) continue;
#       float z[N];
#       held[j].widen(z, vocab - i * N);
#       for (float& x : z) x = exp_approx(x - stats.row_max) * (inverse_sum * factor);
#       row[i] = Vector::of(z);
#     }
#   }
#
#   // The target's gradient has 1 taken from it, before it is rounded.
#   __syncwarp();  // the compiler may not move this store above that of the vector, which has another type
#   if (has_target) {
#     const float shifted = target_logit - stats.row_max;
#     target = T((exp_approx(shifted) * inverse_sum - 1.0f) * factor);
#     losses[blockIdx.x] = logf(stats.row_sum) - shifted;
#   }
# }

# %%
chapter.try_edit(CROSS_ENTROPY, "fused", "gpt2")

# %% [markdown]
# **Try it.** In pass 2, change `if (i - tile < kept)` to `if (false)`, so that shared memory is never read. Will the answer still be right? By what factor will the sectors loaded (requests × sectors per request) grow? Use the drawing's first row, then rerun the two cells.

# %% tags=["remove-input"]
in_registers, in_shared, _ = places["Hopper", 50304]
page.answer(
    f"It is still right, because a thread overwrites only the vectors that it has just read. The {in_shared / 1024:.0f} KiB that waited in shared memory "
    f"are loaded a second time, so the loads grow by a factor of {1 + in_shared / (in_registers + in_shared):.2f}. The emulator counts what the SM asks for. "
    "On a GPU, L2 may serve many of the second loads, so DRAM's traffic can grow by less."
)
page.source(CROSS_ENTROPY, "fused", folded=True)

# %% [markdown]
# Now predict the counts for one row. GPT-2's is 100,608 bytes, or 3,144 sectors of 32 bytes, to be loaded once and stored once. A longer row also loads a second time the part that the drawing marks "read again".

# %% tags=["hide-input"]
rows = []
for (gpu, columns), (_, _, again) in places.items():
    case = {"rows": 1, "cols": columns, "dtype": "float16"}
    (trace,) = kb.trace(CROSS_ENTROPY, rungs="fused", case=case, t4=gpu == "T4")
    counts, sectors = trace.counts, 2 * columns // 32
    rows.append([f"{gpu}, {columns:,}", sectors + again // 32, counts.load_sectors, sectors, counts.store_sectors])
rows = [[name, *(f"{n:,}" for n in sectors)] for name, *sectors in rows]
page.show(Table(["Sectors per row", "Loads, predicted", "Emulated", "Stores, predicted", "Emulated"], rows, ["No real T4 was run."]))

# %% [markdown]
# As for the few extra sectors, each warp loads the target and the scale, and one thread loads the target's logit: 33 more loads with 16 warps, and 65 with 32. The two extra stores are the loss and the target's gradient. (The earlier table's "bytes loaded" is over 1.65 GB because it counts the target and the scale once per thread.)

# %% tags=["claim", "remove-cell"]
def claim_the_extra_sectors_are_all_named():
    """33 more loads with 16 warps, and 65 with 32. The two extra stores
    or 3,144 sectors of 32 bytes, to be loaded once and stored once
    """
    for t4, extra in (False, 33), (True, 65):
        (trace,) = kb.trace(CROSS_ENTROPY, rungs="fused", case={"rows": 1, "cols": 50304, "dtype": "float16"}, t4=t4)
        assert (trace.counts.load_sectors, trace.counts.store_sectors) == (3144 + extra, 3144 + 2)


# %% [markdown]
# ### The loss on a GPU
#
# The baseline is `F.cross_entropy` and autograd. It cuts off the padding and widens the logits to fp32, as 16-bit training usually does. Then it undoes both for the gradient. An fp32 pass counts as two, so the table's six passes become twelve. Widening adds three, narrowing three, and putting the padding back two: about twenty in all.

# %%
speed, with_layer, by_chunk, update = chapter.measure_together(
    "cross_entropy.speed", "linear_cross_entropy.speed", "linear_cross_entropy.chunks", "adamw.speed"
)

# %% tags=["remove-input"]
page.show(figures.ladder(speed, "gpt2", "Cross-entropy and its gradient, 16,384 × 50,304 in bf16"))
profiled = speed.profiled["gpt2", "fused"]
found, a_pass = profiled.counters, profiled.least_bytes / 2
page.say(
    f"Our kernel takes {duration(speed['gpt2', 'fused'].p50)}, which is {speed.copy_share('gpt2'):.0%} of the speed of a copy, and {speed.versus('gpt2'):.0f} times as fast as the baseline. "
    "Twenty passes against two explain a factor of ten. We have not profiled the baseline to find the rest."
)
page.screenshot(
    "cross_entropy.speed", "gpt2", "fused", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the fused cross-entropy. Memory is near its peak, and busier than compute.",
    marks=[(430, 112)],
)  # fmt: skip
page.say(
    f"Nsight counts {found['load_sectors'] / found['blocks']:,.0f} sectors loaded per row, as the emulator did, so the row does stay on chip. "
    f"DRAM sees {found['dram_read_bytes'] / a_pass:.2f} passes read and {found['dram_written_bytes'] / a_pass:.2f} written. "
    f"The time is over our prediction because DRAM runs at {found['dram_percent']:.0f}% of its peak (1), and a copy does little better."
)

# %% tags=["claim", "remove-cell"]
def claim_the_loss_makes_two_passes_at_the_speed_of_a_copy():
    """as the emulator did, so the row does stay on chip
    and a copy does little better
    Memory is near its peak, and busier than compute
    """
    run = chapter.recording("cross_entropy.speed")
    found = run["gpt2", "fused"].counters
    assert found["load_sectors"] == (3144 + 33) * 16384
    assert found.dram_bytes == chapter.approx(run["gpt2", "fused"].least_bytes, rel=0.03)
    assert 0.97 < run.copy_share("gpt2") < 1 and found["memory_percent"] > max(85, found["sm_percent"])


def claim_the_baseline_makes_twenty_passes():
    """putting the padding back two: about twenty in all
    Twenty passes against two explain a factor of ten
    """
    from torch.utils._python_dispatch import TorchDispatchMode

    from kernelbook.kernels.training.cross_entropy.op import by_autograd

    logits, moved = torch.zeros(2, 50304, dtype=torch.bfloat16), []

    class Count(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            read = () if "nll_loss" in func.name() else args  # the pick reads one number per row
            if not func.is_view:
                moved.extend(x.nbytes for x in (*read, result) if isinstance(x, torch.Tensor))
            return result

    with Count():
        by_autograd(logits, torch.tensor([0, 1]), torch.ones(1), 50257)
    assert round(sum(moved) / logits.nbytes) == 20
    assert chapter.recording("cross_entropy.speed").versus("gpt2") > 11


# %% [markdown]
# ## The logits in chunks
#
# Fusion has cut the traffic, but the logits still take 1.65 GB, where all of GPT-2's weights in bf16 take 0.25 GB. Yet the logits need not all exist at once.
#
# The logits come from the last linear layer, the LM head. It computes $Z = HW^\top$, where $H$ has a row of 768 numbers per token. [That layer's backward pass](39_backward.ipynb#a-linear-layer-is-three-gemms) turns their gradient $dZ$ into two others:
#
# $$dH = dZ\, W, \qquad dW = dZ^\top H.$$
#
# A row of $Z$, of $dZ$ or of $dH$ depends on only one token, and $dW$ is a sum over the tokens. So we can take a *chunk* of rows through the forward GEMM, the loss and both backward GEMMs, and then reuse its memory for the next chunk. Nothing is recomputed, so the FLOPs are the same.

# %% tags=["remove-input"]
page.show(drawings.chunks())
page.source(LINEAR_CROSS_ENTROPY, "launch.py", "chunks")

# %% [markdown]
# `through_loss` runs the first GEMM, the loss and the GEMM for $dH$. It returns the last GEMM's right operand, which for now is the chunk of $H$. That GEMM's epilogue adds its result into $dW$, so the sum over the chunks needs no kernel of its own. A 16-bit $dW$ is rounded again with every chunk, which does little harm for two or three. For many, keep it in fp32.
#
# The price is paid in passes over tensors the size of $W$, which has 38.6 million elements. Each extra chunk reads $W$ in two GEMMs, which is 4 bytes per element, and reads and writes an fp32 $dW$, which is 8 more. That makes 12 bytes per element, however few rows the chunk has.

# %%
# NBVAL_CHECK_OUTPUT
print("rows per chunk    logits   extra traffic")
for chunk_rows in 16384, 8192, 4096, 2048, 1024:
    extra_chunks = tokens // chunk_rows - 1
    print(f"{chunk_rows:14} {chunk_rows * cols * 2 / 1e9:6.2f} GB {extra_chunks * 12 * cols * width / 1e9:12.1f} GB")

# %% [markdown]
# So the first halving saves the most memory and costs the least. Each one after it saves half as much, for twice the traffic. We will time them, after one more change.
#
# ## No pass at all
#
# At 6 FLOPs per weight per token, the three GEMMs take 3.8 TFLOP, or 3.8 ms at an H100's peak. They write the logits once and read them twice, but that traffic can overlap their arithmetic. The loss's two passes cannot: while it runs, the tensor cores do nothing. Could the first GEMM's epilogue do its work?
#
# An epilogue sees one tile, with 256 of a row's 50,304 logits. It knows neither the row's max nor its sum, and softmax needs both. We will do without each in turn.
#
# **The max.** We subtract it only to keep the exponentials in range. Subtracting any other number gives the same softmax. So use the target's logit, $z_t$, which a small kernel can find before the GEMM starts, with one dot product per row. The epilogue stores $E_i = \exp(z_i - z_t)$, and each row's sum over the tile. Another small kernel adds those up to the sum of the whole row, $s$. The target's own $E_t$ is 1, so $p_t = 1/s$, and the loss is simply $\log s$.
#
# **The sum.** The gradient is $E_i / s$, less 1 at the target, where it is $(1 - s)/s$. Once $s$ is known, overwrite $E_t$ with $1 - s$, which is one store per row. The gradient is then that row divided by $s$.
#
# In our example of $z = (2, 1, 0)$, $E = (2.72, 1, 0.37)$ and $s = 4.09$. The loss is $\log 4.09 = 1.41$. The row becomes $(2.72, -3.09, 0.37)$, and a division by 4.09 gives $(0.665, -0.755, 0.090)$, as before.
#
# That division would still be a pass over the logits. But in both of the GEMMs that follow, a token's row of logits meets only that token's row of $dH$ or of $H$. So we can divide those rows instead, which have just 768 numbers. With $E$ for all the stored rows, and $D$ for the diagonal matrix of each row's $1/s$, we get two formulas, which the cell checks:
#
# $$dH = D\,(E\,W), \qquad dW = E^\top (D\,H).$$

# %%
# NBVAL_CHECK_OUTPUT
generator = torch.Generator().manual_seed(0)
H, W = (torch.randn(n, 8, generator=generator, dtype=torch.float64, requires_grad=True) for n in (4, 6))
at = torch.arange(4), torch.tensor([5, 0, 2, 2])  # each row's target
Z = H @ W.T
torch.nn.functional.cross_entropy(Z, at[1], reduction="sum").backward()

E = (Z - Z[at][:, None]).exp()
s = E.sum(1, keepdim=True)
E[at] = 1 - s[:, 0]
print(torch.allclose(E @ W / s, H.grad), torch.allclose(E.T @ (H / s), W.grad))

# %% [markdown]
# There is a price. With the max subtracted, no exponential was above 1. Now one can be nearly as large as $s$, which is $\exp$ of the row's loss. fp16 ends at 65,504, so it would overflow at a loss of 11.1. An untrained GPT-2 starts at about $\log 50{,}257 = 10.8$. bf16 has fp32's range, and lasts until a loss of 88.
#
# So this method is for bf16, and the launcher keeps the loss's own kernel for fp16 and for GPUs other than Hopper. Even bf16 needs a way out: a row whose loss gets halfway there is made again, slowly, with its true max.
#
# An epilogue is not free either. The tensor cores wait while it empties the accumulator, and an SM computes only 16 exponentials per cycle. So the work is in two functions. `take` just masks the padding, subtracts $z_t$ (`shift`), and packs the results into half as many registers. These are not yet exponentials, so fp16 has the range for them. `exponentials` is called a little at a time during the *next* tile, while the tensor cores are busy.

# %% tags=["remove-input"]
page.source(LINEAR_CROSS_ENTROPY, "epilogue", "epilogue")

# %% [markdown]
# Here is the whole layer, in two chunks. The baselines make all of the logits at once, and widen them as before.

# %% tags=["remove-input"]
page.show(figures.ladder(with_layer, "gpt2", "The LM head and the loss, forward and backward"))
before, after = (with_layer["gpt2", rung] for rung in ("chunked", "epilogue"))
page.say(
    f"We go from {duration(before.p50)} to {duration(after.p50)}, which saves most of the loss kernel's {duration(speed['gpt2', 'fused'].p50)}. "
    "Some of its work remains, in the exponentials and in the small kernels that find $z_t$ and $s$. "
    f"The whole layer now runs at {after.flop_rate / with_layer.roofs.peak:.0%} of the tensor cores' peak, and {with_layer.versus('gpt2'):.1f} times as fast as `torch.compile`."
    if before.p50 > after.p50 * 1.02
    else f"The two take {duration(before.p50)} and {duration(after.p50)}. Without Hopper's epilogue, they are the same kernels."
)
errors = [f"{result.entry['worst_share_of_tolerance']:.0%}" for result in (before, after)]
page.say(
    f"This method rounds other values to 16 bits than the loss kernel does, such as the product $DH$. In this run the worst error against fp64 goes from {errors[0]} of the tolerance to {errors[1]}."
)

# %% tags=["claim", "remove-cell"]
def claim_the_epilogue_saves_most_of_the_losss_time():
    """which saves most of the loss kernel's"""
    run, kernel = chapter.recording("linear_cross_entropy.speed"), chapter.recording("cross_entropy.speed")
    assert 0.6 < (run["gpt2", "chunked"].p50 - run["gpt2", "epilogue"].p50) / kernel["gpt2", "fused"].p50 < 1


# %% [markdown]
# ### The size of a chunk
#
# Now we can time the chunks, with the loss in the epilogue and $dW$ in fp32. The prediction starts from the time of a single chunk, and adds the extra traffic at peak bandwidth, as if none of it overlapped the arithmetic.

# %% tags=["remove-input"]
def chunk_times(run):
    return {int(rows): median(found["samples_us"]) / 1000 for rows, found in run.data["chunks"].items()}


times, memory = chunk_times(by_chunk), {int(rows): found["bytes"] for rows, found in by_chunk.data["chunks"].items()}
page.show(
    figures.curves(
        by_chunk, lambda run: {"measured": chunk_times(run)}, "Smaller chunks take longer", "rows per chunk", "ms",
        predicted={
            "predicted": {
                rows: times[tokens] + (tokens // rows - 1) * 12 * cols * width / h100.bandwidth * 1e3 for rows in times
            }
        },
        ticks=list(times),
    )
)  # fmt: skip
page.say(
    f"The launcher's default of 8,192 rows allocates {size(memory[8192])} in place of {size(memory[tokens])}, and takes {times[8192] / times[tokens]:.2f} times as long. "
    f"With 1,024 rows it needs only {size(memory[1024])}, but takes {times[1024] / times[tokens]:.1f} times as long."
)

# %% [markdown]
# The prediction is close down to 2,048 rows, and too low at 1,024. It leaves out two things, which can cancel. Some of the traffic may overlap the arithmetic, and small chunks no longer fill the GPU. With 2,048 or 1,024 rows, the GEMM for $dH$ has only 96 blocks for 132 SMs, even with [split-K](20_shapes.ipynb#split-k). These runs were not profiled, so we cannot say how much of the price is traffic and how much is idle SMs.


# %% tags=["claim", "remove-cell"]
def claim_traffic_explains_only_part_of_a_chunks_price():
    """The prediction is close down to 2,048 rows, and too low at 1,024
    has only 96 blocks for 132 SMs, even with
    """
    from kernelbook.kernels.tensor_cores.matmul import model

    for rows in 1024, 2048:
        problem = model.Problem(rows, 768, 50304, b_k_major=False)
        plan = model.best(problem, 132, lambda plan: plan.slices == 1)
        assert (model.tiles(problem, plan) * plan.cluster, plan.split_k) == (96, 2)
    chunks = chapter.recording("linear_cross_entropy.chunks").data["chunks"]
    us = {int(rows): median(found["samples_us"]) for rows, found in chunks.items()}
    per_chunk = 12 * 50304 * 768 / hardware.GPUS["H100"].bandwidth * 1e6
    ratios = {rows: time / (us[16384] + (16384 // rows - 1) * per_chunk) for rows, time in us.items()}
    assert ratios.pop(1024) > 1.1 and all(0.94 < ratio < 1.06 for ratio in ratios.values())


# %% [markdown]
# ## AdamW
#
# With every gradient in hand, the optimizer moves each weight a little, in the direction that lowers the loss. From here on, a *step* is one such update. The simplest rule is $w \leftarrow w - \eta g$, where $g$ is the weight's gradient and $\eta$ is the *learning rate*. But gradients are noisy, and their sizes differ greatly from one weight to another. *Adam* therefore keeps two running averages per weight, called its *moments*, one of the gradient and one of its square:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1)\, g, \qquad v \leftarrow \beta_2 v + (1 - \beta_2)\, g^2.$$
#
# Typical values are $\beta_1 = 0.9$ and $\beta_2 = 0.999$. Both averages start at zero, so they are too small at first. *Bias correction* makes up for that: at step $k$, $\hat m = m / (1 - \beta_1^k)$ and $\hat v = v / (1 - \beta_2^k)$. The update is
#
# $$w \leftarrow (1 - \eta \lambda)\, w - \eta\, \frac{\hat m}{\sqrt{\hat v} + \epsilon}.$$
#
# The first factor shrinks the weight slightly, by an amount that $\lambda$ sets. It is *weight decay*, the W in AdamW, and is usually applied to matrices but not to biases or norms. The tiny $\epsilon$ prevents a division by zero.
#
# Try the first step, with $g = 0.02$. Then $m = 0.002$ and $\hat m = 0.02$; likewise $\sqrt{\hat v} = 0.02$. The fraction is 1, and it would be 1 for a gradient a hundred times as large. So a weight moves by about $\eta$ per step when its gradient is steady from step to step, and by less when the gradient keeps changing sign.
#
# ### Why master weights
#
# So small a move is a problem in 16 bits. bf16 has 8 significant bits, so the next number after 1 is $1 + 2^{-7} = 1.0078$. A norm's weight starts at 1, and a usual learning rate is 0.0006. The sum 1.0006 rounds back to 1, and the update is lost. So is the next, and the one after.
#
# The cure is to keep *master weights* in fp32, and update those. The GEMMs use a 16-bit copy, which is rounded afresh from the master after each step. This arrangement is called *mixed precision*.

# %%
# NBVAL_CHECK_OUTPUT
alone, master = [torch.tensor(1.0, dtype=torch.bfloat16)], [torch.tensor(1.0)]
for _ in range(60):
    alone.append(alone[-1] + 0.0006)
    master.append(master[-1] + 0.0006)
print(f"after 60 steps: bf16 alone {alone[-1]:.4f}, master {master[-1]:.4f}, its copy {master[-1].bfloat16():.4f}")

# %% tags=["remove-input"]
paths = alone, master, [weight.bfloat16() for weight in master]
page.show(drawings.lost_updates(*([weight.item() for weight in path] for path in paths)))

# %% [markdown]
# The moments are in fp32 for the same reason. With $\beta_2 = 0.999$, $v$ decays by one part in a thousand per step, which bf16 cannot see.

# %% tags=["claim", "remove-cell"]
def claim_bf16_cannot_see_the_second_moment_decay():
    """decays by one part in a thousand per step, which bf16 cannot see"""
    every = torch.linspace(1, 2, 129).bfloat16()
    assert torch.equal(every * 0.999, every)


# %% [markdown]
# ### Clipping and loss scaling
#
# Two more things happen between the backward pass and the update.
#
# Now and then a batch gives a huge gradient, which could undo much training. *Gradient clipping* treats all of the model's gradients as one vector, and finds its length, the *global norm*, which has nothing to do with the norm layers. If that is over a limit, usually 1, every gradient is scaled down alike. A gradient of $(3, 4)$ has norm 5, and becomes $(0.6, 0.8)$.
#
# The second thing is needed only in fp16, which a T4 must use since it has no bf16. Early in training each probability is about 1/50,257, and so is the gradient of nearly every logit. The mean over the batch divides that by 16,384, which leaves $1.2 \times 10^{-9}$. The smallest positive fp16 number is $6 \times 10^{-8}$, so the gradient *underflows* to zero.

# %%
# NBVAL_CHECK_OUTPUT
gradient = torch.tensor(1 / 50257 / tokens)
for loss_scale in 1, 65536:
    stored = (gradient * loss_scale).half()
    print(f"scaled by {loss_scale:5}, stored in fp16, and unscaled in fp32: {stored.float() / loss_scale:.2e}")

# %% [markdown]
# *Loss scaling* multiplies the loss's gradient by a large power of two before it is rounded. The backward pass is linear in that gradient, so all the gradients that follow are scaled too, and the optimizer divides the scale out in fp32.
#
# Too large a scale overflows somewhere, and the right one changes as the model learns. So it is found by trial. If any gradient is infinite or NaN, skip the update and halve the scale. After many good steps, typically 2,000, double it. The test needs no pass of its own, since one such gradient makes the global norm infinite or NaN too.
#
# ### No waiting on the host
#
# It is natural to write all this in Python, reading the norm with `.item()`. But that makes the host wait until the GPU has finished the backward pass, and the GPU then idles until the host launches more. It also rules out a [CUDA graph](10_timelines.ipynb#launch-gaps), which replays the same launches with the same arguments. In a graph, a step count that was passed by value would never change. [Generation](35_language_model.ipynb#one-graph-per-token) had the same problem, and the cure is the same.
#
# Whatever changes lives in a small `State` in GPU memory: the learning rate, the loss scale and the counts of steps. The first of two kernels, `decide`, is a [reduction](12_reduction.ipynb#fastest-or-repeatable) of the squared gradients, in a fixed order so that a run can be repeated bit for bit. The one thread that ends up with the total then makes every decision, and works out the bias corrections. `rate1` and `rate2` are $1 - \beta_1$ and $1 - \beta_2$. (The `pdl_` calls only let the next kernel start early, by [programmatic dependent launch](34_llama_block.ipynb#decode-in-six-launches).)

# %% tags=["remove-input"]
page.source(ADAMW, "fused", "decide")

# %% [markdown]
# Unscaling and clipping have become one number, `gradient_factor`, so neither needs a pass of its own. The second kernel, `update`, is launched whatever the first decided, and returns at once if the step is to be skipped.
#
# The model keeps all of its parameters end to end in *flat buffers*, one for the weights, one for the gradients, and so on. So one launch covers the whole model. The parameters that get weight decay come first, and a comparison of indices tells them from the rest.

# %% tags=["remove-input"]
page.source(ADAMW, "fused", "update")

# %% [markdown]
# Watch it work on two weights, of which we print the first. The true gradient is $(12, 16)$ at every step, and the scale starts too high, at 8,192. Here the scale doubles after only two good steps, and there is no weight decay. The loop never reads the state: it keeps copies, and we look at them afterwards.

# %%
# NBVAL_CHECK_OUTPUT
state, history = optimizer.new_state("cpu", lr=0.1, loss_scale=8192), []
master, m, v, weights = torch.ones(2), torch.zeros(2), torch.zeros(2), torch.ones(2).half()
settings = optimizer.Settings(growth_interval=2)
for _ in range(6):
    gradients = (torch.tensor([12.0, 16.0]) * state[optimizer.LOSS_SCALE]).half()
    optimizer.adamw(weights, gradients, master, m, v, state, 0, settings)
    history.append((state.clone(), master[0].clone()))
for copy, weight in history:
    now = optimizer.status(copy)
    print(f"norm {now.norm:3.0f}, weight {weight:.2f}, skipped so far {now.skipped}, next scale {now.loss_scale:.0f}")

# %% [markdown]
# fp16 ends at 65,504, so 16 × 8,192 and 16 × 4,096 both overflow. Those steps leave the weight alone. With a scale of 2,048, the weight moves by the learning rate per step, until the scale tries 4,096 again and backs off.

# %% tags=["claim", "remove-cell"]
def claim_the_scale_overflows_above_2048():
    """16 × 8,192 and 16 × 4,096 both overflow"""
    assert (16 * torch.tensor([8192.0, 4096.0, 2048.0])).half().isinf().tolist() == [True, True, False]


# %% [markdown]
# ### Bytes per parameter
#
# | Buffer | Bytes kept | Read per step | Written per step |
# |:--|--:|--:|--:|
# | 16-bit weights | 2 | | 2 |
# | 16-bit gradients | 2 | 2 + 2 | |
# | master weights | 4 | 4 | 4 |
# | $m$ and $v$ | 8 | 8 | 8 |
# | **In all** | **16** | **16** | **14** |
#
# The gradients are read twice, because no update can start until the norm is known. So training keeps 16 bytes per parameter, eight times what inference needs, and each update moves 30. Let us predict the time of GPT-2's update from that, and check the count.

# %%
# NBVAL_CHECK_OUTPUT
parameters = 124_475_904
print(f"kept: {16 * parameters / 1e9:.1f} GB; moved: {30 * parameters / 1e9:.1f} GB")
print(f"predicted at an H100's peak bandwidth: {30 * parameters / h100.bandwidth * 1e3:.1f} ms")

n = 32768
(trace,) = kb.trace(ADAMW, rungs="fused", case={"n": n})
for name, launch in zip(("decide", "update"), trace.launches, strict=True):
    read, written = (32 * sectors / n for sectors in (launch.counts.load_sectors, launch.counts.store_sectors))
    print(f"{name}: {read:.1f} bytes read and {written:.1f} written per parameter (emulated)")

# %% [markdown]
# The writes are as predicted. `update` should read 14 of the 16 bytes, but every warp also loads five fields of the `State`. That is five sectors per 128 parameters, or 1.25 bytes each. The whole grid reads the same `State`, so a cache will serve it.
#
# The update's cost does not depend on the batch. The smaller the batch, the larger the optimizer's part of a step.

# %% tags=["claim", "remove-cell"]
def claim_adamw_moves_thirty_bytes_and_the_state():
    """The writes are as predicted. `update` should read 14 of the 16 bytes, but every warp also loads five fields of the `State`"""
    n = 32768
    (trace,) = kb.trace(ADAMW, rungs="fused", case={"n": n})
    decide, update = (launch.counts for launch in trace.launches)
    assert 32 * decide.load_sectors / n == chapter.approx(2, rel=0.01)
    assert (32 * update.load_sectors / n, 32 * update.store_sectors / n) == (14 + 5 * 32 / 128, 14)


# %% [markdown]
# On a GPU, we set the two kernels beside the one behind `torch.optim.AdamW(fused=True)`. With master weights it wants fp32 gradients, so it reads four fp32 buffers and writes at least three: 28 bytes per parameter. Its time also includes widening the gradients, finding their norm and rounding the weights, which add 6 + 2 + 6. So we expect to be at least 42/30 = 1.4 times as fast.

# %% tags=["remove-input"]
page.show(figures.ladder(update, "gpt2", "Clipping and AdamW, on GPT-2's 124 million parameters"))
found, count = update.profiled["gpt2", "fused"].counters, update.profiled.arguments("gpt2")["n"]
page.say(
    f"Ours take {duration(update['gpt2', 'fused'].p50)}, which is {update.versus('gpt2'):.1f} times as fast, and {update.copy_share('gpt2'):.0%} of the speed of a copy. "
    "We have not profiled PyTorch's kernels to see why the gain is more than we counted. "
    f"For ours, Nsight counts {found['dram_read_bytes'] / count:.1f} bytes per parameter read from DRAM and {found['dram_written_bytes'] / count:.1f} written, where we predicted 16 and 14. "
    "So the caches do serve the `State`. To be much faster, an optimizer must move fewer bytes, as the last exercise does."
)

# %% tags=["claim", "remove-cell"]
def claim_adamw_is_at_the_roof():
    """So the caches do serve the `State`. To be much faster, an optimizer must move fewer bytes
    So we expect to be at least 42/30 = 1.4 times as fast
    """
    run = chapter.recording("adamw.speed")
    assert run["gpt2", "fused"].counters["dram_read_bytes"] < 16.1 * run.arguments("gpt2")["n"]
    assert run.versus("gpt2") > 1.4
    assert run.copy_share("gpt2") > 0.97
    assert run["gpt2", "fused"].counters.dram_bytes == chapter.approx(run["gpt2", "fused"].least_bytes, rel=0.03)


# %% [markdown]
# Finally, here are the loss and the optimizer checked against fp64, on awkward shapes. The errors come close to the tolerance because it allows for one rounding to 16 bits, and hardly anything more. [The next chapter](42_training_step.ipynb) puts them into a whole step.

# %%
for operation in CROSS_ENTROPY, ADAMW:
    print(kb.check(operation, rungs=["fused"], cpu=True))

# %% [markdown]
# ## Summary
#
# - The gradient of cross-entropy is softmax minus one-hot. It is known as soon as the loss is, so one kernel writes it over the logits.
# - Registers and shared memory together hold a row of GPT-2's logits from its load to its store, even on a T4.
# - Chunks of rows keep most of the logits out of memory. Each chunk costs passes over the weight and its gradient.
# - Shifted by the target's logit, the exponentials can be made in a GEMM's epilogue, and the division by their sum moves to smaller matrices.
# - An update is often too small for 16 bits, so it goes to fp32 master weights. AdamW then keeps 16 bytes per parameter, and moves 30 with clipping.
# - Decisions that are made on the GPU cost no wait, and can be replayed in a graph.

# %% [markdown]
# ## Exercises
#
# **1. Label smoothing.** To keep a model from growing too sure of itself, we can ask for a distribution $q$ that is not quite one-hot: 0.1 is spread evenly over all the columns, and the other 0.9 goes to the target. The loss is $-\sum_i q_i \log p_i$. Derive its gradient, and finish the kernel. `lse` has each row's log-sum-exp. A row whose target is −100 is ignored, and has no loss. Do not divide by the number of rows.

# %% language="cuda"
# // Launch: grid=(cdiv(cols, 128), rows), block=128
# __global__ void smoothed(const float* logits, const float* lse, const int* targets, float* out, int cols) {
#   const int row = blockIdx.y, col = blockIdx.x * 128 + threadIdx.x;
#   if (col >= cols) return;
#   // TODO: write the gradient of this row's loss to out[row * cols + col]
# }

# %%
kb.grade("cross_entropy.smoothed", smoothed)  # noqa: F821

# %% tags=["remove-input"]
page.solution("cross_entropy.smoothed")

# %% [markdown]
# **2. In place.** This kernel writes each row's loss to `out`, and the gradient over the logits. On a GPU it could be right for a long time before it was wrong. Find the fault and mend it. Can you do so without a barrier?

# %% language="cuda"
# // TODO: find the fault
# // Launch: grid=rows, block=128
# __global__ void in_place(float* logits, const float* lse, const int* targets, float* out, int cols) {
#   const int row = blockIdx.x, target = targets[row];
#   logits += row * cols;
#   if (threadIdx.x == 0) out[row] = lse[row] - logits[target];
#   for (int col = threadIdx.x; col < cols; col += 128)
#     logits[col] = expf(logits[col] - lse[row]) - (col == target);
# }

# %%
kb.grade("cross_entropy.in_place", in_place)  # noqa: F821

# %% tags=["remove-input"]
page.solution("cross_entropy.in_place")

# %% [markdown]
# **3. Distillation.** A small *student* model can learn from a large *teacher*, by taking the softmax of the teacher's logits as $q$. This kernel writes the gradient of the student's logits. Its answer is right, but it loads both rows three times. Load each logit once, and use no local memory. A row has at most 1,024 columns.

# %% language="cuda"
# __device__ float2 max_and_sum(const float* row, int cols) {
#   float row_max = -3.4e38f, row_sum = 0.0f;
#   for (int i = threadIdx.x; i < cols; i += 32) row_max = fmaxf(row_max, row[i]);
#   for (int step = 1; step < 32; step *= 2) row_max = fmaxf(row_max, __shfl_xor_sync(~0u, row_max, step));
#   for (int i = threadIdx.x; i < cols; i += 32) row_sum += expf(row[i] - row_max);
#   for (int step = 1; step < 32; step *= 2) row_sum += __shfl_xor_sync(~0u, row_sum, step);
#   return {row_max, row_sum};
# }
#
# // Launch: grid=rows, block=32
# __global__ void distilled(const float* student, const float* teacher, float* out, int cols) {
#   // TODO: keep both rows on chip
#   student += blockIdx.x * cols, teacher += blockIdx.x * cols, out += blockIdx.x * cols;
#   const float2 s = max_and_sum(student, cols), t = max_and_sum(teacher, cols);
#   for (int i = threadIdx.x; i < cols; i += 32)
#     out[i] = expf(student[i] - s.x) / s.y - expf(teacher[i] - t.x) / t.y;
# }

# %%
kb.grade("cross_entropy.distilled", distilled)  # noqa: F821

# %% tags=["remove-input"]
page.solution("cross_entropy.distilled")

# %% [markdown]
# **4. Two bytes fewer.** A bf16 number is the top half of an fp32 one, so a master weight and its copy store much the same 16 bits twice. Keep only the two halves. Treat the master's 32 bits as an integer, round it to the nearest multiple of 65,536 with ties upwards, and shift it down by 16. That is `high`, and it is also the bf16 weight. `low` is the signed remainder, so that the master's bits are `(high << 16) + low`.
#
# Add `change` to each master weight in fp32, and store the new halves in place. `n` is a multiple of 4. A warp may make at most three load requests per 128 parameters, all coalesced. `__float_as_uint` and `__uint_as_float` convert between a float and its bits.

# %% language="cuda"
# // Launch: grid=cdiv(n, 4 * 128), block=128
# __global__ void split_master(short* high, short* low, const float* change, int n) {
#   // TODO: join the halves, add the change, and split the result
# }

# %%
kb.grade("adamw.split_master", split_master)  # noqa: F821

# %% tags=["remove-input"]
page.solution("adamw.split_master")

# %% [markdown]
# ## Further reading
#
# - llm.c's [fused classifier](https://github.com/karpathy/llm.c/blob/046d00154826daaf1d1d38e6ce4116fbb7a37e36/llmc/fused_classifier.cuh) also writes the gradient over the logits of a padded vocabulary. It reads each row twice, and counts on the caches for the second read.
# - Liger Kernel's [fused linear cross-entropy](https://github.com/linkedin/Liger-Kernel/blob/0097d1519171a55b5462285e0c0b7e876a725a64/src/liger_kernel/ops/fused_linear_cross_entropy.py) takes the last layer and the loss in chunks, as we did, with a Triton kernel between PyTorch's GEMMs. It sizes a chunk so that its logits take about as much memory as $H$.
# - PyTorch's notes on [gradient scaling](https://docs.pytorch.org/1.5.1/amp.html) explain the underflow that its `GradScaler` prevents.
