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
# # A training step
#
# The last three chapters wrote the kernels that training needs: [the layers' backward passes](39_backward.ipynb), [attention's](40_attention_backward.ipynb), and [the loss and the optimizer](41_loss_optimizer.ipynb). This one joins them into GPT-2, and trains it with no autograd, and with all of the arithmetic in our own kernels. How much memory does a step take, where does its time go, and can it beat `torch.compile`? By the end you will be able to:
#
# - read a whole model, forward and backward, as a list of launches;
# - move elementwise work into a GEMM's epilogue, and say what that saves;
# - predict a step's memory, its time and its MFU from the model's sizes;
# - check that a hand-written step learns as PyTorch's does, and train on a text of your own.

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
from statistics import mean, median

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.drawings import training_step as drawings
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.tensor_cores.matmul.op import DGELU
from kernelbook.kernels.training.gpt2 import costs
from kernelbook.kernels.training.gpt2.config import GPT2_124M, Config
from kernelbook.kernels.training.gpt2.op import ADD_NORM
from kernelbook.spec.suite import times

live = chapter.begin(mode)
has_triton = find_spec("triton") and find_spec("torch")

# %% [markdown]
# ## The model
#
# GPT-2 reads a sequence of tokens, and at each position it gives a probability to every token that might come next. A *training step* shows it a batch of sequences, computes the loss, computes the loss's gradient with respect to every parameter, and moves the parameters a little.
#
# We use the smallest GPT-2, known by its 124 million parameters:
#
# | Symbol | Meaning | GPT-2 124M |
# |:--|:--|--:|
# | $L$ | transformer blocks | 12 |
# | $C$ | width: the numbers that stand for one token | 768 |
# | $T$ | tokens in a sequence | 1,024 |
# | $V$ | tokens in the vocabulary | 50,257 |
# | $N$ | tokens in our batch of 16 sequences | 16,384 |
#
# Each token starts as a row of the *token embedding*, a $V \times C$ table, plus a row for its position. The resulting $N \times C$ matrix is the *residual stream*, which is no relation of a CUDA stream. A [transformer block](34_llama_block.ipynb#gpt-2s-block) never replaces the stream. It normalizes a copy, sends that along a *branch*, and adds the result back, and it does all this twice. The first branch is attention, and the second is the MLP.

# %% tags=["remove-input"]
page.show(drawings.block())

# %% [markdown]
# Beside each launch is the tensor that it writes, drawn to scale: the narrowest are $N \times C$. `inner` is GELU's input, and `activated` is its output.
#
# The blue boxes are linear layers, under GPT-2's own names. Their matrices are $C \times 3C$, $C \times C$, $C \times 4C$ and $4C \times C$, which makes $12C^2$ parameters per block.
#
# After the last block, one more GEMM turns each row into $V$ logits. It has no matrix of its own, and uses the token embedding again. These are [tied embeddings](35_language_model.ipynb#vectors-become-logits). We [pad the vocabulary](41_loss_optimizer.ipynb#the-bytes-of-the-logits) to 50,304, so that every row of logits is aligned. The loss gives the extra columns no probability.

# %%
# NBVAL_CHECK_OUTPUT
L, C, T, V, N = 12, 768, 1024, 50304, 16 * 1024
in_blocks, in_table = 12 * C * C * L, V * C
parameters = in_blocks + in_table + T * C + (13 * L + 2) * C  # the last two are positions, and gains and biases
print(f"blocks {in_blocks / 1e6:.1f} M, token embedding {in_table / 1e6:.1f} M, all {parameters / 1e6:.1f} M")
assert parameters == GPT2_124M.parameters

# %% [markdown]
# ## The model file, from top to bottom
#
# ### Five flat buffers
#
# The model has 148 parameter tensors, and most are small. So we allocate one *flat buffer* for all the weights, and make each parameter a view of it, which `self.w` finds by name. The gradients, the fp32 [master weights](41_loss_optimizer.ipynb#why-master-weights) and AdamW's two moments are four more buffers in the same order. `self.dw` holds the gradients' views. [The optimizer](41_loss_optimizer.ipynb#no-waiting-on-the-host) then sees one long vector, and needs two launches for the whole model.

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "buffers")

# %% [markdown]
# ### Two layers and their gradients
#
# Each kind of layer is a pair of methods. A backward method takes the gradient of its layer's output, writes the gradients of the layer's parameters into the flat buffer, and returns the gradient of the input. For a linear layer that is [two GEMMs and a sum down the columns](39_backward.ipynb#a-linear-layer-is-three-gemms).

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "layers")

# %% [markdown]
# `pair` finds a layer's weight and bias, or their gradients. `gemm_into` is [our GEMM for any shape](20_shapes.ipynb), writing into a matrix that we give it. `weight_gradient` is the same GEMM again, and it also sums the columns for the bias.
#
# ### Forward
#
# `block` has a line for each launch in the drawing, except the first LayerNorm, which `forward` runs for it. That lets the first block have a special one: `add_norm` adds the positions' rows to the tokens' rows, and normalizes the sum.

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "forward")
page.source(ADD_NORM, "fused", folded=True)

# %% [markdown]
# Nothing is transposed or split in memory. `heads` only makes three views of `qkv`, and [attention](40_attention_backward.ipynb) follows their strides.
#
# Tensors that the forward pass makes are called *activations*. With autograd, PyTorch decides which of them to keep for the backward pass. Here we decide, and this is the list:

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "saved")

# %% [markdown]
# ### Backward
#
# The backward pass reads `block` from its last line to its first. Two gradients are in play. `dx` is the stream's, and it runs the whole length of the model. `d` is a branch's. It starts from `dx`, passes back through the branch's layers, and is added to `dx` inside [the norm's backward kernel](39_backward.ipynb#sums-in-two-directions).

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "backward")

# %% [markdown]
# Look at the token embedding. It was used twice, so its gradient is the sum of two parts. The loss writes the first, and [a scatter-add](39_backward.ipynb#the-embedding) adds the second at the very end. Every other gradient is written exactly once, so the buffer never needs to be cleared.
#
# ### The step

# %% tags=["remove-input"]
page.source(ADD_NORM, "model.py", "step")
page.source(ADD_NORM, "model.py", folded=True)

# %% [markdown]
# No line of the step reads a value back from the GPU. The gradient's norm, [the clipping and fp16's loss scale](41_loss_optimizer.ipynb#clipping-and-loss-scaling) all stay on the device. The host can therefore queue the next step while this one runs.
#
# But the host must queue launches as fast as the GPU runs them, and a step has several hundred, each prepared in Python. They are the same every time, so `self.graphed` records the forward and backward passes once, as a [CUDA graph](10_timelines.ipynb#launch-gaps), and from then on replays them. The optimizer's two launches follow, outside the graph.
#
# ## Work in the GEMM's epilogue
#
# You may have noticed that `block` has no kernel for GELU, and none for the additions. A GEMM ends with each element of its result in a register. Whatever needs only that element can be done there, before the store. This is *epilogue fusion*.
#
# To see what it saves, count the [passes over memory](16_fusion.ipynb#counting-passes) in one block. Here a pass is a read or write of a tensor of the stream's size, which is 25 MB in bf16. GELU's tensors are four times as wide, so each counts as four.
#
# - **The two additions.** A kernel would read two tensors and write one. An epilogue only has to read the stream.
# - **GELU.** A kernel would read one wide tensor and write another. An epilogue only has to write.
# - **GELU's gradient, and GELU again.** One kernel would read two wide tensors and write a third, which is 12. Another would make `activated` again, since we did not save it, which is 8. An epilogue reads `inner` and writes `activated`.
# - **The bias gradients.** Each sums the gradient of a linear layer's output. Those count as 3, 1, 4 and 1 passes, but a GEMM reads them anyway.

# %%
# NBVAL_CHECK_OUTPUT
passes = {  # as kernels of their own, and inside a GEMM
    "additions": (2 * 3, 2 * 1),
    "GELU": (4 + 4, 4),
    "GELU's gradient, and GELU again": (12 + 8, 4 + 4),
    "bias gradients": (3 + 1 + 4 + 1, 0),
}
separate, fused = (sum(counts) for counts in zip(*passes.values(), strict=True))
stream = 2 * N * C
print(f"{separate} passes become {fused}, which saves {(separate - fused) * L * stream / 1e9:.1f} GB in a step")

# %% [markdown]
# The third saves the most, so let us follow it. It is `gemm_dgelu`, in the first line of `block_backward`. The GEMM makes the gradient of GELU's output. Its epilogue loads GELU's input from `inner`, and multiplies that gradient by GELU's slope there. The slope needs $\tanh$, and with that in hand GELU itself is one more multiplication. So the epilogue stores `activated` too, which the next line needs for the gradient of `c_proj`'s matrix.
#
# Here is the arithmetic of all these epilogues, and `F` chooses one. Ours ends on the last line. `product` is an element of the GEMM's result, and `other` is the matching element of `inner`.

# %% tags=["kernel-37e25e"] magic_args="tensor_cores/matmul/fusions.cuh fuse" language="cuda"
# // An element of C, and one of the second result. `other` is the residual, GELU's input, or what SwiGLU gates.
# template <Fusion F> __device__ __forceinline__ float2 fuse(float product, float other) {
#   if (F == RESIDUAL) return {product + other};
#   if (F == SWIGLU) return {activate<SILU>(product) * other};
#   // GELU is x s, where s = (1 + tanh u) / 2 and u = sqrt(2 / pi) (x + 0.044715 x^3).
#   const float x = F == GELU_FORWARD ? product : other;
#   float tanh_u;
#   asm("tanh.approx.f32 %0, %1;" : "=f"(tanh_u) : "f"(x * (0.79788456f + 0.03567741f * (x * x))));
#   const float s = 0.5f + 0.5f * tanh_u, gelu = x * s;
#   if (F == GELU_FORWARD) return {gelu, x};
#   return {product * (s + (gelu - gelu * s) * (1.59576912f + 0.21406445f * (x * x))), gelu};
# }

# %%
chapter.try_edit(DGELU, "fused", "gpt2")

# %% [markdown]
# **Try it.** Make the last line return `{product * s, gelu}`, which drops the second term of the slope. The check will fail. But suppose that you trained with this kernel anyway. Would the loss stop falling?

# %% tags=["remove-input"]
page.answer(
    "You should not count on it. `s` goes from 0 for very negative inputs to 1 for very positive ones, just as the true slope does, so the gradient still points roughly downhill. "
    "A falling loss is no proof that a kernel is right, which is why each has an oracle of its own."
)

# %% [markdown]
# The hard part is when to do this arithmetic. With $K = 768$, a tile has only twelve K iterations of 64, and the tensor cores would stand idle during a long epilogue. So we extend [the trick that hid the stores](19_warp_specialization.ipynb#hiding-the-epilogue). A warp rounds its accumulator into spare registers, and starts the next tile at once. It then does the epilogue in small pieces, between that tile's `wgmma`s, while TMA fetches the next 64 columns, or *panel*, of `inner`.
#
# In the code, `words` are those spare registers. Each panel takes three pieces. The first computes its left half, the second computes its right half and stores the gradient, and the third stores `activated`.

# %% tags=["remove-input"]
page.source(DGELU, "fused", "pieces")
page.source(DGELU, "fused", folded=True)

# %% [markdown]
# For GPT-2's sizes, the GEMM alone moves five passes: one in and four out. PyTorch's two kernels after it add 20, which makes 25. Our epilogue adds 8, which makes 13.

# %%
epilogue = chapter.measure("gemm_dgelu.speed")

# %% tags=["remove-input"]
page.show(figures.ladder(epilogue, "gpt2", "A GEMM, GELU's gradient and GELU, 16384 × 3072 × 768"))
counters = epilogue.profiled["gpt2", "fused"].counters
whose = "" if epilogue.profiled is epilogue else f" on the book's {epilogue.profiled.gpu}"
page.say(
    f"On the {epilogue.gpu}, one kernel takes {duration(epilogue['gpt2', 'fused'].p50)}, and three take {duration(epilogue['gpt2', 'torch'].p50)}. "
    f"We predicted 13 passes, and Nsight counts {counters.dram_bytes / stream:.1f}{whose}, the weights included. "
    f"Compute throughput, which is the tensor cores', is {counters['sm_percent']:.0f}% of its peak, and DRAM's is {counters['dram_percent']:.0f}%."
)
page.screenshot(
    "gemm_dgelu.speed", "gpt2", "fused", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the GEMM with GELU's gradient in its epilogue. Compute and memory are each about half busy.",
)  # fmt: skip

# %% [markdown]
# So in the book's record the bytes are close to the prediction, but neither the tensor cores nor DRAM is near its roof. L2 is busier than either. (Ignore the "Small Grid" warning: a persistent kernel is meant to have one wave.)

# %% tags=["remove-input"]
suite, recorded = chapter.recording("suite.gemm"), chapter.recording("gemm_dgelu.speed")
(plain,) = (times(shape)[0] for label, shape in suite.data["shapes"].items() if "GPT-2, down" in label)
page.say(
    f"Fusion removed passes, but those that remain are not free. On the book's {suite.gpu}, "
    f"this kernel takes {duration(recorded['gpt2', 'fused'].p50)}, and a plain GEMM with the same FLOPs takes only {duration(plain)}."
)

# %% tags=["claim", "remove-cell"]
def claim_the_epilogue_wins_but_is_not_free():
    """So in the book's record the bytes are close to the prediction, but neither the tensor cores nor DRAM is near its roof.
    L2 is busier than either
    Compute throughput, which is the tensor cores'
    a plain GEMM with the same FLOPs takes only
    """
    run = chapter.recording("gemm_dgelu.speed")
    ours, (down,) = run["gpt2", "fused"], (s for label, s in chapter.recording("suite.gemm").data["shapes"].items() if "GPT-2, down" in label)
    assert 2 * down["arguments"]["m"] * down["arguments"]["n"] * down["arguments"]["k"] == ours.flops
    assert 1.25 * times(down)[0] < ours.p50 < run["gpt2", "torch"].p50
    assert ours.counters["l2_percent"] > max(ours.counters["sm_percent"], ours.counters["dram_percent"])
    assert 0.9 < ours.counters["sm_percent"] / ours.counters["tensor_pipe_percent"] <= 1  # of elapsed cycles, and of active ones
    assert 40 < ours.counters["tensor_pipe_percent"] < 70 and 40 < ours.counters["dram_percent"] < 70
    assert ours.counters.dram_bytes == chapter.approx(ours.least_bytes, rel=0.1)


# %% [markdown]
# The bias gradients are fused in another place. $dW = X^\top dY$ brings every tile of $dY$ into shared memory, so the warps add up its columns there, while their `wgmma`s run.

# %% tags=["remove-input"]
page.source(ADD_NORM, "weight_gradient.cu", folded=True)

# %% [markdown]
# ## Predicting the memory
#
# Three things fill the GPU. First, each parameter takes 2 bytes for its weight, 2 for its gradient, and 4 each for its master weight and two moments. That is 16 bytes, whatever the batch.
#
# Second are the saved activations. One $N \times C$ tensor in bf16 is 25 MB, and the list in `Saved` adds up to 12 times that. When the forward pass ends, all the blocks' saved activations are in memory at once.
#
# Third are the temporaries. The largest comes at that same moment, in the loss. It is [a chunk of 8,192 rows of logits](41_loss_optimizer.ipynb#the-logits-in-chunks).

# %%
# NBVAL_CHECK_OUTPUT
predicted = {
    "parameters": 16 * parameters,
    "saved activations": 12 * L * stream,
    "temporaries": 2 * 8192 * V,
}
for use, count in (*predicted.items(), ("in all", sum(predicted.values()))):
    print(f"{use:18} {count / 1e9:.2f} GB")

# %% [markdown]
# The activations take more than the parameters do. That is why `Saved` leaves out GELU's output, which is a quarter of what a block would otherwise keep. The backward pass makes it again from `inner`, in the epilogue above. Trading work for memory in this way is called [activation recomputation](39_backward.ipynb#save-or-recompute).
#
# In the figure, the top bar saves GELU's output and makes all the logits at once. The bottom bar is ours. The bars come from a fuller version of the sum above, which also counts the log-sum-exp and a few more tensors of the stream's size.

# %% tags=["remove-input"]
ours = costs.memory(GPT2_124M, 16)
kept_gelu = ours | {"saved activations": ours["saved activations"] + 4 * L * stream}
all_logits = kept_gelu | {"temporaries": 3 * stream + 2 * N * V}
page.show(drawings.memory({"GELU saved,\nall logits": all_logits, "logits in\nchunks": kept_gelu, "and GELU\nrecomputed": ours}))
page.source(ADD_NORM, "costs.py", "memory", folded=True)

# %% tags=["claim", "remove-cell"]
def claim_activations_outweigh_parameters():
    """The activations take more than the parameters do."""
    assert costs.memory(GPT2_124M, 16)["saved activations"] > 16 * GPT2_124M.parameters


# %% [markdown]
# Memory can be checked with no GPU. We build a tiny model, run its forward pass in the emulator, and add up the tensors that it really holds.

# %%
tiny, batch = Config(layers=2, width=64, heads=4, context=32, vocabulary=257), 16
if has_triton:
    import numpy as np
    import torch

    from kernelbook import emulator
    from kernelbook.kernels.training.gpt2 import recipe
    from kernelbook.kernels.training.gpt2.model import GPT2

    model = GPT2(tiny, recipe.initial_weights(tiny, seed=0), torch.bfloat16, "cpu")
    tokens, targets = recipe.batch_at(0, np.arange(257, dtype=np.int32), batch, tiny.context, 0, "cpu")
    with emulator.watch(races=False):
        kept, x, normed = model.forward(tokens)
    held = {
        "weights and gradients": [model.weights, model.gradients],
        "master weights, m and v": [model.master, model.m, model.v],
        "saved activations": [tensor for saved in kept for tensor in saved],
    }
    rows = [
        [use, f"{costs.memory(tiny, batch)[use]:,}", f"{sum(t.untyped_storage().nbytes() for t in tensors):,}"]
        for use, tensors in held.items()
    ]
    page.show(Table(["Bytes of", "Predicted", "Held"], rows))
    assert all(predicted == found for _, predicted, found in rows)

# %% [markdown]
# ## Predicting the time
#
# The launches run one after another, so the step's time is the sum of theirs. We sort them into three kinds, and give each kind its own roof.
#
# ### GEMMs
#
# Take one weight and one token. The forward pass multiplies and adds once, which is 2 FLOPs. The backward pass does so twice, once for the input's gradient and once for the weight's. So training costs **6 FLOPs per parameter per token**. The token embedding counts too, since it is also the last layer's matrix.
#
# ### Attention
#
# Attention has no parameters, so that rule misses it. Under the causal mask a token sees $T/2$ keys on average. The heads' dimensions add up to $C$, so one GEMM over those keys costs $2 \cdot T/2 \cdot C = TC$ FLOPs. The forward pass has two such GEMMs, and [the backward pass](40_attention_backward.ipynb#counting-the-work) has five, which makes $7TC$ per token in each block.
#
# ### Everything else
#
# The other kernels do little arithmetic, so we count their bytes. Only the norms and the optimizer are left, since [the loss](41_loss_optimizer.ipynb) is also in its GEMMs' epilogues. For now we take the epilogues to be free.
#
# A block has two norms. Going forward, each reads one tensor and writes one. Going backward, each reads its input and two gradients, and writes one.

# %%
# NBVAL_CHECK_OUTPUT
traffic = {
    "norms": L * 2 * (2 + 4) * stream,
    "AdamW": 30 * parameters,  # reads the gradient twice and 12 bytes of state, and writes 14
}
gemm_flops, attention_flops = 6 * (in_blocks + in_table) * N, 7 * T * C * L * N
print(f"GEMMs {gemm_flops / 1e12:.1f} TFLOP, attention {attention_flops / 1e12:.1f} TFLOP, and {sum(traffic.values()) / 1e9:.1f} GB")

# %% [markdown]
# ### From work to time
#
# For rates we take the book's own records from an H100, and not the datasheet. They cover three of GPT-2's GEMMs, the forward pass of causal attention on heads of this size, and a plain copy. We use attention's forward rate for its backward pass too.

# %% tags=["hide-input"]
gemms, attentions, copying = map(chapter.recording, ("suite.gemm", "suite.attention", "attention.llama"))


def recorded_rate(run, flops):
    """FLOP/s of our operator on the suite's GPT-2 shapes."""
    shapes = [shape for label, shape in run.data["shapes"].items() if label.startswith("GPT-2")]
    return sum(flops(**shape["arguments"]) for shape in shapes) / sum(times(shape)[0] for shape in shapes) * 1e6


gemm_rate = recorded_rate(gemms, lambda m, n, k, **_: 2 * m * n * k)
attention_rate = recorded_rate(attentions, lambda batch, heads, keys, dim, **_: 2 * batch * heads * keys**2 * dim)
seconds = [gemm_flops / gemm_rate, attention_flops / attention_rate, sum(traffic.values()) / copying.b_copy]
rows = [
    ["GEMMs", f"{gemm_flops / 1e12:.1f} TFLOP", f"{gemm_rate / 1e12:.0f} TFLOP/s"],
    ["Attention", f"{attention_flops / 1e12:.1f} TFLOP", f"{attention_rate / 1e12:.0f} TFLOP/s"],
    ["Everything else", size(sum(traffic.values())), f"{copying.b_copy / 1e9:,.0f} GB/s"],
    ["The step", "", ""],
]
rows = [[*row, duration(1e6 * time)] for row, time in zip(rows, [*seconds, sum(seconds)], strict=True)]
origins = "; ".join(dict.fromkeys(run.provenance for run in (gemms, attentions, copying)))
page.show(Table(["Kind", "Work", "Recorded rate", "Predicted time"], rows, [f"Rates from {origins}."]))

# %% [markdown]
# ### MFU
#
# Training speed is quoted in tokens per second, but that figure cannot be compared between models. So people also quote [*model FLOP utilization*](05_roofline.ipynb#why-100-says-little), or MFU: the FLOP/s that the model's mathematics needs, over the GPU's peak. The usual count comes from the paper on Google's PaLM. With $P$ parameters in the GEMMs,
#
# $$\text{MFU} = \frac{(6P + 12\,L\,T\,C) \times \text{tokens per second}}{\text{peak FLOP/s}}.$$
#
# The second term is attention, as two GEMMs forward and four backward, each of $2TC$ FLOPs. That is $12TC$ where we counted $7TC$, for two reasons. By convention it counts all $T$ keys, even under a causal mask. And it leaves out the fifth backward GEMM, which only recomputes the scores. The formula depends on the model alone, so padding earns no credit either.

# %% tags=["remove-input"]
per_token, peak = costs.model_flops(GPT2_124M, 16) / N, gemms.spec.fp16_tensor
page.say(
    f"For GPT-2 124M that is {per_token / 1e6:.0f} MFLOP per token. Our predicted step would give {round(N / sum(seconds), -3):,.0f} tokens per second, "
    f"and so an MFU of {per_token * N / sum(seconds) / peak:.0%} of the {peak / 1e12:.0f} TFLOP/s on an H100's datasheet. "
    f"Even the GEMMs' recorded rate is only {gemm_rate / peak:.0%} of that peak."
)

# %% [markdown]
# ## The step, measured
#
# We time the step beside eager PyTorch and two modes of `torch.compile`. PyTorch gets bf16 GEMMs, cuDNN's attention, the padded vocabulary and fused AdamW. All start from the same weights, and none is timed unless its loss falls as eager PyTorch's does. A sample is ten steps in a row, by the host's clock.
#
# Compiling those baselines takes minutes, so this section's figures come from the book's record even if you run live. To replace that record with one from your GPU, run `kernelbook record gpt2_training.step --force`.

# %% tags=["hide-input"]
step = chapter.recording("gpt2_training.step")
found = step.data["contenders"]
titles = {"eager": "Eager PyTorch", "default": "torch.compile", "max-autotune-no-cudagraphs": "torch.compile, max-autotune", "ours": "Ours"}
us = {name: median(entry["samples_us"]) for name, entry in found.items()}
rows = [
    [title, duration(us[name]), f"{round(found[name]['tokens_per_second'], -3):,.0f}", f"{found[name]['mfu']:.1%}", f"{found[name]['peak_bytes'] / 1e9:.2f} GB"]
    for name, title in titles.items() if name in found
]  # fmt: skip
page.show(Table(["Step", "Time", "Tokens per second", "MFU", "Peak memory"], rows, [f"16 × 1,024 tokens. {step.provenance}."]))
modes = step.data["modes"]
page.say(
    f"Ours is {min(us[mode] for mode in modes) / us['ours']:.2f}× as fast as `torch.compile` at its best, in "
    f"{found['ours']['peak_bytes'] / min(found[mode]['peak_bytes'] for mode in modes):.0%} of its memory. "
    f"We predicted {costs.peak_bytes(GPT2_124M, 16) / 1e9:.2f} GB, by the fuller sum, and {duration(1e6 * sum(seconds))} on an H100."
)

# %% [markdown]
# The memory is as predicted, but the time is longer. Max-autotune is no faster than the default mode.
#
# ### Where the time goes
#
# The timeline has our prediction on top, and below it the kernels of one real step. Read ours from the left: twelve blocks forward, the loss's large GEMMs, twelve blocks backward, and AdamW. Each green stripe is one block's attention. In the white at the start, the GPU is waiting for the host.

# %% tags=["remove-input"]
expected = {kind: 1e6 * time for kind, time in zip(drawings.COLOURS, seconds, strict=True)}
page.show(drawings.timeline(step, expected))
our_trace, their_trace = step.data["traces"].values()
our_us, their_us = drawings.by_kind(our_trace), drawings.by_kind(their_trace)
columns = [expected, our_us, their_us]
rows = [[kind, *(duration(column[kind]) for column in columns)] for kind in expected]
rows.append(["All kernels", *(duration(sum(column.values())) for column in columns)])
page.show(Table(["Kind", "Predicted", "Ours", "torch.compile"], rows, [f"Predicted for an H100. The others are one step under the profiler: {step.provenance}."]))
page.say(
    f"The largest miss is in the GEMMs, which take {duration(our_us['GEMMs'] - expected['GEMMs'])} more than we predicted. We took their epilogues to be free, but those move "
    f"{size(fused * L * stream)}. A copy does that in {duration(1e6 * fused * L * stream / copying.b_copy)}, which would explain most of the miss."
)
page.say(
    "Attention is a little faster than predicted, because its backward pass beats the rate that we borrowed from the forward pass. "
    "The third row is a little slower, mostly because of small kernels that we did not count, such as the embedding's and those that finish the column sums."
)
page.say(
    f"That leaves {duration(us['ours'] - sum(our_us.values()))} between these kernels' sum and the step that we timed. "
    "The timeline is of a step that began on an idle GPU, and a sample is ten in a row. Under that longer load, the GPU may have lowered its clock to stay within its power limit. We did not record the clock, so we do not know."
)

# %% tags=["claim", "remove-cell"]
def claim_the_gemms_are_the_largest_miss():
    """The memory is as predicted, but the time is longer. Max-autotune is no faster than the default mode.
    The largest miss is in the GEMMs
    which would explain most of the miss
    Attention is a little faster than predicted, because its backward pass beats the rate that we borrowed from the forward pass.
    The third row is a little slower, mostly because of small kernels that we did not count
    between these kernels' sum and the step that we timed
    """
    data, b_copy = chapter.recording("gpt2_training.step").data, chapter.recording("attention.llama").b_copy
    us = {name: median(entry["samples_us"]) for name, entry in data["contenders"].items()}
    assert data["contenders"]["ours"]["peak_bytes"] == chapter.approx(costs.peak_bytes(GPT2_124M, 16), rel=0.01)
    assert us["max-autotune-no-cudagraphs"] > 0.995 * us["default"]
    gemms, attentions = (
        [shape for label, shape in chapter.recording(name).data["shapes"].items() if label.startswith("GPT-2")]
        for name in ("suite.gemm", "suite.attention")
    )
    gemm_rate = sum(2 * s["arguments"]["m"] * s["arguments"]["n"] * s["arguments"]["k"] for s in gemms) / sum(times(s)[0] for s in gemms)
    ((a, attention_us),) = ((s["arguments"], times(s)[0]) for s in attentions)
    attention_rate = 2 * a["batch"] * a["heads"] * a["keys"] ** 2 * a["dim"] / attention_us
    L, C, T, V, N = 12, 768, 1024, 50304, 16 * 1024
    expected = {
        "GEMMs": 6 * (12 * C * C * L + V * C) * N / gemm_rate,
        "Attention": 7 * T * C * L * N / attention_rate,
        "Everything else": 1e6 * (12 * L * 2 * N * C + 30 * GPT2_124M.parameters) / b_copy,
    }
    trace = data["traces"]["ours"]
    ours = drawings.by_kind(trace)
    miss = {kind: ours[kind] - expected[kind] for kind in expected}
    assert sum(expected.values()) < sum(ours.values()) < us["ours"]
    assert max(miss, key=lambda kind: abs(miss[kind])) == "GEMMs"
    assert 0.5 < 1e6 * 14 * L * 2 * N * C / b_copy / miss["GEMMs"] < 1
    assert -0.1 * expected["Attention"] < miss["Attention"] < 0
    assert drawings.time_in(trace, "attention_backward", "void prepare") < 5 / 7 * expected["Attention"]
    uncounted = ours["Everything else"] - drawings.time_in(trace, *drawings.NORMS, "void decide", "void update")
    assert 0 < miss["Everything else"] < min(2 * uncounted, 0.25 * expected["Everything else"])


# %% [markdown]
# ### Where the lead comes from
#
# Now compare the table's last two columns. `torch.compile` spends less time in GEMMs than we do, but its GEMMs have less to do. Our attention wins most of that back. So our lead comes from the third row, the kernels that do almost none of the arithmetic.

# %% tags=["remove-input"]
page.say(
    f"Part of it is fusion. `torch.compile` spends {duration(drawings.time_in(their_trace, 'gelu'))} in kernels for GELU, and "
    f"{duration(drawings.time_in(their_trace, 'log_softmax'))} in kernels for the loss's softmax. We do both in epilogues."
)
page.say(
    "Part is precision. PyTorch's *autocast* runs the GEMMs in bf16, but keeps the stream and the weights' gradients in fp32, where ours are bf16. "
    f"Its norms read that wider stream, and also do the additions. They take {duration(drawings.time_in(their_trace, *drawings.NORMS))}, "
    f"and ours take {duration(drawings.time_in(our_trace, *drawings.NORMS))}."
)

# %% [markdown]
# PyTorch's step is not in a CUDA graph, but that is not why it loses: its kernels alone take far longer than our whole step. What remains to be checked is that our model learns as well with fewer bits.

# %% tags=["claim", "remove-cell"]
def claim_the_lead_is_in_the_small_kernels():
    """`torch.compile` spends less time in GEMMs than we do, but its GEMMs have less to do. Our attention wins most of that back. So our lead comes from the third row
    its kernels alone take far longer than our whole step
    """
    data = chapter.recording("gpt2_training.step").data
    ours, theirs = (drawings.by_kind(trace) for trace in data["traces"].values())
    lead = {kind: theirs[kind] - ours[kind] for kind in ours}
    assert 0 < -lead["GEMMs"] / 2 < lead["Attention"] < -lead["GEMMs"]
    assert lead["Everything else"] == chapter.approx(sum(lead.values()), rel=0.1)
    assert sum(theirs.values()) > 1.2 * median(data["contenders"]["ours"]["samples_us"])


# %% [markdown]
# ## Does it learn?
#
# A wrong gradient is easy to miss, because a model will often learn something in spite of it. So we check in two ways. The book's tests compare every gradient with fp64 autograd of the GPT-2 in Hugging Face's `transformers`, at an awkward size. That covers one step.
#
# Small errors could still add up over many steps. For those, we train a model of 12 million parameters three times, from the same weights and on the same batches: on our kernels, in PyTorch with bf16, and in PyTorch with fp32. The text is this book's prose, in a vocabulary of 4,096 tokens, so an untrained model's loss is about $\ln 4096 = 8.3$. (The chart's *nats* are the unit of a loss that uses natural logarithms.)

# %%
curves = chapter.measure("gpt2_training.curves")

# %% tags=["remove-input"]
page.show(drawings.loss_curves(curves))
losses = curves.data["losses"]
apart = {name: mean(abs(a - b) for a, b in zip(losses[name], losses["fp32"], strict=False)) for name in ("ours", "bf16")}
compared = len(losses["fp32"])
page.say(
    f"Over {compared} steps our loss falls from {losses['ours'][0]:.2f} to {losses['ours'][compared - 1]:.2f}. "
    f"On average it is {apart['ours']:.3f} from the fp32 curve, and PyTorch's own bf16 curve is {apart['bf16']:.3f} from it."
)

# %% [markdown]
# The curves lie together, but they are not equal, as the lower panel shows. The three runs round differently. Each step starts from the last one's weights, so a small difference can grow. The fair yardstick is PyTorch's own bf16 run, and in the book's record ours is, on average, no further from fp32 than that.

# %% tags=["remove-input"]
page.say(
    f"Ours then goes on alone to step {len(losses['ours']):,}, where its loss is {losses['ours'][-1]:.2f}. "
    f"This is what it writes, on our kernels, after the prompt \"{curves.data['prompt']}\":"
)
page.listing(curves.data["sample"])

# %% [markdown]
# It has the book's words and some of its grammar. Do not be impressed by that last loss: it has seen the text dozens of times, and is learning it by heart. Sense takes far more text.

# %% tags=["claim", "remove-cell"]
def claim_our_curve_is_as_close_as_pytorchs():
    """The curves lie together, but they are not equal
    in the book's record ours is, on average, no further from fp32 than that
    it has seen the text dozens of times
    """
    data = chapter.recording("gpt2_training.curves").data
    losses = data["losses"]
    ours, theirs = ([abs(a - b) for a, b in zip(losses[name], losses["fp32"], strict=False)] for name in ("ours", "bf16"))
    assert 0 < mean(ours) <= mean(theirs) and max(ours) < 0.02 * (losses["fp32"][0] - losses["fp32"][-1])
    assert len(losses["ours"]) * 32 * 256 > 24 * data["tokens"]


# %% [markdown]
# ## Training on your own text
#
# After `pip install 'kernelbook[models]'`, one command trains this model, with nothing more to download:
#
# ```sh
# kernelbook train                    # on the book's own prose
# kernelbook train novel.txt --out novel
# ```
#
# It chooses a size to suit the machine: GPT-2 124M's on a large GPU, a tenth of that in fp16 on a T4, and the tiny one in the emulator. It prints the loss as it goes and a sample at the end, and saves a loss curve and a model that `transformers` loads.
#
# Stop it at any time, and the same command goes on where it left off. Each batch is a function of the seed and the step, and no kernel here adds floats in an order that can vary. So a run that was interrupted ends with the same bits as one that was not. [The manual](../docs/training.md) has the options.
#
# ## Summary
#
# - A training step is a fixed list of launches. Its backward pass is the forward list in reverse, with two GEMMs for each linear layer.
# - Memory is 16 bytes per parameter, plus the activations that you choose to save. Recompute those that are large and cheap.
# - Elementwise work belongs in the epilogue of the GEMM before it. That removes most of its passes, but those that remain still cost time.
# - Time is 6 FLOPs per parameter per token at the GEMMs' rate, plus attention, plus passes over memory at the speed of a copy.
# - Our lead over `torch.compile` comes from the small kernels that we fused away or gave fewer bytes, and not from faster GEMMs.
# - MFU counts only the model's own FLOPs, so it can be compared between models and between implementations.
# - Check gradients against autograd, and then a loss curve against PyTorch's.
#
# Nearly every address in this step follows from the tensors' shapes. In [the next part](43_sorting.ipynb), the data decide the addresses.
#
# ## Exercises
#
# Each of the first three takes passes out of a step. They use fp32, and need no GPU.
#
# **1. Both embeddings at once.** Our step gathers the tokens' rows into a tensor, and reads that again to add the positions. Do both in one kernel: `out[b, t] = words[tokens[b, t]] + places[t]`. `tokens` is (batch, length), and a row of `words`, `places` or `out` has `width` floats. The stores must be coalesced.

# %% language="cuda"
# // Launch: grid=batch * length, block=128
# __global__ void embed(const int* tokens, const float* words, const float* places, float* out, int length, int width) {
#   // TODO: find this block's token and position, and write its row
# }

# %%
kb.grade("training.embed", embed)  # noqa: F821

# %% tags=["remove-input"]
page.solution("training.embed")

# %% [markdown]
# **2. Cheaper recomputation.** Suppose that a library makes your GEMMs, so that you cannot change their epilogues. One kernel can still do what our epilogue did: make the input's gradient, and the output again. Write it for SiLU, $y = x\,\sigma(x)$, where $\sigma$ is `tl.sigmoid`, whose derivative is $\sigma(1 - \sigma)$. `dy` is the gradient of `y`. Read `x` and `dy` only once, and return `dx` and then `y`.

# %%
if has_triton:
    import triton
    import triton.language as tl

    @triton.jit
    def silu_both_kernel(dy, x, dx, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)  # noqa: F841


def silu_both(dy, x):
    # TODO: in the kernel, store dx and y
    dx, y = torch.empty_like(x), torch.empty_like(x)
    silu_both_kernel[(triton.cdiv(x.numel(), 1024),)](dy, x, dx, y, x.numel(), BLOCK=1024)
    return dx, y


kb.grade("training.silu_both", silu_both)

# %% tags=["remove-input"]
page.solution("training.silu_both")

# %% [markdown]
# **3. And the bias.** Say that `x` came from a linear layer. The gradient of that layer's bias is the sum down each column of `dx`. `dy` and `x` are (rows, columns). Return the column sums as a third result, with at most 5% more reading and writing than in exercise 2.
#
# You may use atomics, though the step would then no longer be deterministic. With 256 columns, the atomics may average 2 sectors per row of `x`. Adding one whole row to the sums takes 32.

# %%
def silu_bias(dy, x):
    # TODO: write a kernel in which a program owns a tile, and return dx, y and dbias
    ...


kb.grade("training.silu_bias", silu_bias)

# %% tags=["remove-input"]
page.solution("training.silu_bias")

# %% [markdown]
# **4. Save it after all.** If `Saved` kept GELU's output, the backward pass would not have to write it again. How much memory would that cost, and how much time could it save at the speed of a copy?

# %% tags=["remove-input"]
saving = 4 * L * stream / copying.b_copy
page.answer(
    f"It is four times the stream's size, in each of twelve blocks, so we would keep {size(4 * L * stream)} more, and write that much less. That is {4 * L * stream / costs.peak_bytes(GPT2_124M, 16):.0%} more memory, "
    f"to save a predicted {duration(1e6 * saving)}, which is {saving / sum(seconds):.1%} of the step."
)

# %% [markdown]
# ## Further reading
#
# - Andrej Karpathy's [llm.c](https://github.com/karpathy/llm.c) trains GPT-2 in C and CUDA, with cuBLAS for its GEMMs. Its [`train_gpt2.cu`](https://github.com/karpathy/llm.c/blob/master/train_gpt2.cu) also fuses each addition with the next LayerNorm, and can recompute GELU, or the norms as well.
# - His [nanoGPT](https://github.com/karpathy/nanoGPT/blob/master/model.py) is the same model in a few hundred lines of PyTorch. Its `estimate_mfu` uses the count above, which it takes from appendix B of the PaLM paper.
